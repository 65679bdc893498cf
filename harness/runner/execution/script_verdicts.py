"""A plain script announces no stages, so its stage is read from where it stopped."""

import re

import msgspec

from harness import tracebacks
from harness.packages import UNDER_TEST
from harness.records import Stage, Status
from harness.runner.client.messages import Fault

_MISSING_MODULE = re.compile(r"No module named '(\w+)'")
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# Tried on each frame from the outermost in, since lowering calls export's code and so on.
_ENTRY_POINTS = [
    (Stage.QUANTIZE, r"/quantiz\w*/.*::(?!<module>)"),
    (Stage.SERIALIZE, r"/executorch/.*::(to_executorch|buffer|write_to_file|save)$"),
    (Stage.LOAD, r"/executorch/runtime/.*::load_"),
    (Stage.RUN, r"/executorch/runtime/.*::execute"),
    (Stage.LOWER, r"/executorch/(exir|backends)/.*::(?!<module>)|/coremltools/"),
    (Stage.EXPORT, r"/torch/_?export/"),
    (Stage.COMPILE, r"/torch/_dynamo/"),
    (Stage.COMPARE, r"/(torch|numpy)/testing/"),
]
# The runtime's older entry points are native, and leave no frame of their own.
_NATIVE_CALLS = [
    (Stage.LOAD, r"_load_for_executorch|_load_program|load_method"),
    (Stage.RUN, r"\.(run_method|execute)\("),
]


def judge(fault: Fault | None, own_run: bool) -> tuple[Status, Stage, Fault | None]:
    """For the script's own run, or for one that stopped short of the export that a case needs."""
    if fault is None or (own_run and fault.message == "the process exited with status 0"):
        return Status.PASSED, Stage.RUN, None
    missing = (
        _MISSING_MODULE.fullmatch(fault.message) if fault.kind == "ModuleNotFoundError" else None
    )
    if missing and missing[1] not in UNDER_TEST:
        package = _DISTRIBUTIONS.get(missing[1], missing[1])
        message = (
            f"{fault.message}. To add {package} to the stack, start the script with:\n"
            f'# /// script\n# dependencies = ["{package}"]\n# ///'
        )
        return Status.ERROR, Stage.SETUP, msgspec.structs.replace(fault, message=message)
    stage = stage_of(fault)
    if fault.kind == "Timeout":
        return Status.TIMEOUT, stage, fault
    crashed = fault.kind == "MemoryLimit" or fault.kind.startswith("SIG")
    return Status.CRASHED if crashed else Status.FAILED, stage, fault


def stage_of(fault: Fault) -> Stage:
    frames = tracebacks.outermost_frames(fault.traceback)
    for frame in frames:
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
