"""A plain script announces no stages, so its stage and its blame are read from where it stopped."""

import json
import re

from msgspec.structs import replace

from harness import tracebacks
from harness.packages import BUILT_FOR_TORCH, UNDER_TEST
from harness.records import Stage, Status
from harness.runner.client.messages import Fault, Transcript
from harness.runner.collect.casefile import CaseFile

_ENDED_WELL = "the process exited with status 0"
_NOT_JUDGED = "the script ends its process at once, so its calls cannot be judged; remove os._exit"
_MISSING_MODULE = re.compile(r"No module named '(\w+)'")
_ABSENT_NAME = re.compile(
    r"No module named '(?P<module>[\w.]+)'"
    r"|cannot import name '(?P<name>\w+)' from '(?P<home>[\w.]+)'"
    r"|module '(?P<owner>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
)
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# Whoever lacks one of these is about to lack the others.
_ONNX = ("onnx", "onnxruntime", "onnxscript")
# Tried on each frame from the outermost in, since lowering calls export's code and so on.
_ENTRY_POINTS = [
    (Stage.QUANTIZE, r"/quantiz\w*/.*::(?!<module>)"),
    (Stage.SERIALIZE, r"/executorch/.*::(to_executorch|buffer|write_to_file|save)$"),
    (Stage.LOAD, r"/executorch/runtime/.*::load_"),
    (Stage.RUN, r"/executorch/runtime/.*::execute"),
    (Stage.LOWER, r"/executorch/(exir|backends)/.*::(?!<module>)|/coremltools/"),
    (Stage.LOWER, r"/torch/(onnx/|_inductor/__init__)"),
    (Stage.EXPORT, r"/torch/_?export/"),
    (Stage.RUN, r"/onnxruntime/"),
    (Stage.COMPILE, r"/torch/_dynamo/"),
    (Stage.COMPARE, r"/(torch|numpy)/testing/"),
]
# The runtime's older entry points are native, and leave no frame of their own.
_NATIVE_CALLS = [
    (Stage.LOAD, r"_load_for_executorch|_load_program|load_method"),
    (Stage.RUN, r"\.(run_method|execute)\("),
]


def interpreted(transcript: Transcript, file: CaseFile, is_own_run: bool) -> Transcript:
    """Without the faults that are none, and with the script's own marked as such."""
    if (fault := transcript.fault) is None:
        return transcript
    if is_own_run and fault.message == _ENDED_WELL:
        if transcript.value:
            return replace(transcript, fault=None)
        if not transcript.facts.get("awaits_verdict"):
            return replace(transcript, fault=None, value=Status.PASSED, stage=Stage.RUN)
        return replace(transcript, fault=replace(fault, message=_NOT_JUDGED, case_fault=True))
    frames = _own_and_upstreams(tracebacks.frames_of(fault.traceback, fault.kind))
    is_own_line = bool(frames) and not frames[-1].package
    if is_own_line and (name := _absent_name(fault.message)):
        reason = f"this stack has no {name}, which the script uses"
        return replace(transcript, fault=None, value={"missing": reason})
    if (missing := _MISSING_MODULE.fullmatch(fault.message)) and missing[1] not in UNDER_TEST:
        message = f"{fault.message}. {_how_to_add(missing[1], file)}"
        return replace(transcript, fault=replace(fault, message=message, case_fault=True))
    if is_own_line and fault.kind == "NameError":
        return replace(transcript, fault=replace(fault, case_fault=True))
    return transcript


def _absent_name(message: str) -> str | None:
    found = _ABSENT_NAME.match(message)
    if found is None:
        return None
    name = ".".join(filter(None, found.group("module", "home", "name", "owner", "attribute")))
    package, _, within = name.partition(".")
    is_absent = package in UNDER_TEST or (package in BUILT_FOR_TORCH and within)
    return name if is_absent else None


def _how_to_add(module: str, file: CaseFile) -> str:
    packages = _ONNX if module in _ONNX else [_DISTRIBUTIONS.get(module, module)]
    listed = json.dumps(list(dict.fromkeys([*file.dependencies, *packages])))
    block = f"# /// script\n# dependencies = {listed}\n# ///"
    return f"To add it to the stack, start the script with:\n{block}"


def _own_and_upstreams(frames: list[tracebacks.Frame]) -> list[tracebacks.Frame]:
    return [f for f in frames if not re.search(r"/harness/probe/|^<frozen ", f.file)]


def blame(fault: Fault) -> tuple[Status, Stage, Fault]:
    """For a fault in the script's own run, or short of the export that a case needs."""
    stage = stage_of(fault)
    if fault.kind == "Timeout":
        return Status.TIMEOUT, stage, fault
    crashed = fault.kind == "MemoryLimit" or fault.kind.startswith("SIG")
    return Status.CRASHED if crashed else Status.FAILED, stage, fault


def stage_of(fault: Fault) -> Stage:
    frames = _own_and_upstreams(tracebacks.outermost_frames(fault.traceback))
    # A decorator is no stage, nor is a test helper that lives in a backend.
    for frame in (f for f in frames if f.function != "wrapper" and "/test/" not in f.file):
        for stage, pattern in _ENTRY_POINTS:
            if frame.package and re.search(pattern, f"{frame.file}::{frame.function}"):
                return stage
    line = frames[-1].source if frames else ""
    for stage, pattern in _NATIVE_CALLS:
        if re.search(pattern, line):
            return stage
    if fault.kind in ("ImportError", "ModuleNotFoundError"):
        return Stage.SETUP
    if fault.kind == "AssertionError":
        return Stage.COMPARE
    in_model = any("/torch/nn/modules/module.py" in frame.file for frame in frames)
    return Stage.EAGER if in_model else Stage.RUN
