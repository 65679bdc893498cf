"""A failure in plain words: its cause, whose it is, and what usually helps."""

import re
from dataclasses import dataclass

from harness.analysis.fingerprints import signature_of
from harness.analysis.verdicts import is_machine_fault
from harness.records import Failure, Outcome, Stage, Status
from harness.tracebacks import frames_of

_LONGEST_CAUSE = 300
_PACKAGES = ("torch", "executorch", "torchao", "coremltools", "torch_xla")
_COMPILED_FLOWS = ("compile", "xla")

# The first that is found in the cause applies.
_REMEDIES = {
    r"^Timeout": "If the case is only slow, raise --timeout or the case's own `timeout`.",
    r"^MemoryLimit": "Make the case smaller, or raise memory-limit-gb in [tool.harness].",
    r"No module named": (
        "Add a published package to the case's `requires`, or to `dependencies` if the file imports"
        " it at its top. Your own code must be beside the case, in the project's root or in src/."
    ),
    r"undefined symbol|Symbol not found": "Use the torch that this executorch was built for.",
    r"^GuardOnDataDependent|Data-dependent branching|Dynamic control flow": (
        "Branch with torch.cond, or state what holds of the value with torch._check."
    ),
    r"Constraints violated": (
        "The model fixes or bounds a size that is marked dynamic. Apply the suggested fix in the"
        " message, or use Dim.AUTO."
    ),
    r"^PendingUnbackedSymbolNotFound": (
        "A data-dependent size was lost in tracing. Try without real-tensor propagation."
    ),
    r"^Unsupported:": "Dynamo cannot trace this. Move it out of the model, or try strict=False.",
    r"not (?:in Core ATen|Aten Canonical)": (
        "Decompose the operator, or add it to _core_aten_ops_exception_list if a backend takes it."
    ),
    r"Missing operator|Missing out variants": (
        "The runtime has no kernel for it. Delegate or decompose the operator, or register one."
    ),
    r"mismatched dtypes|Unhandled dtype": "Cast the operator's inputs to a dtype that it supports.",
    r"dim.order|not contiguous|strides differ": (
        "Pass inputs in the example's memory format, or call .contiguous() before the operator."
    ),
    r"resize a (?:static|bounded)": "Mark the dimension dynamic, with a maximum that covers it.",
    r"minimum.deployment.target": "Raise the case's `coreml_target` option.",
    r"Unsupported fx node|convert function for op": (
        "coremltools lacks the operator. Keep it off with skip_ops_for_coreml_delegation."
    ),
    r"^(?:wrong |misplaced |SIG)": "`harness repro --shrink` narrows it down to the operator.",
}


@dataclass(frozen=True)
class Explanation:
    cause: str
    # Empty where they are not known, like `remedy`.
    user_line: str
    # A package's name, "the case" or "the machine".
    owner: str
    remedy: str


def explain(outcome: Outcome) -> Explanation:
    """All its fields are empty for an outcome without a failure."""
    if outcome.failure is None:
        return Explanation("", "", "", "")
    cause = cause_of(outcome.failure, outcome.stage, outcome.case)
    remedy = next((text for found, text in _REMEDIES.items() if re.search(found, cause)), "")
    return Explanation(cause, outcome.failure.user_line, _owner(outcome, outcome.failure), remedy)


def cause_of(failure: Failure, stage: Stage = Stage.SETUP, case: str = "") -> str:
    """One line. It also serves for a stack that cannot be imported, which has no outcome."""
    found = signature_of(failure, stage, case)
    named = failure.kind == "Mismatch" or failure.kind in found.raw
    cause = found.raw if named else f"{failure.kind}: {found.raw}".rstrip(": ")
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[:_LONGEST_CAUSE]}..."
    if found.operator and not re.search(
        rf"\b{re.escape(found.operator.rpartition('.')[2])}\b", cause
    ):
        cause += f" ({found.operator})"
    return cause


def _owner(outcome: Outcome, failure: Failure) -> str:
    if outcome.status == Status.ERROR:
        return "the machine" if is_machine_fault(outcome) else "the case"
    frames = frames_of(failure.traceback, failure.kind)
    packages = [frame.package for frame in frames if frame.package in _PACKAGES]
    if companions := [name for name in packages if name not in ("torch", "executorch")]:
        return companions[-1]
    if outcome.stage in (Stage.SETUP, Stage.BUILD, Stage.EAGER, Stage.QUANTIZE):
        return packages[-1] if packages else "the case"
    if outcome.stage in (Stage.EXPORT, Stage.COMPILE) or outcome.flow in _COMPILED_FLOWS:
        return "torch"
    # Even where torch raised it: it was executorch that made the call.
    return "executorch" if "executorch" in packages or not packages else "torch"
