"""A failure in plain words: its cause, whose it is, and what usually helps."""

import re
from dataclasses import dataclass

from harness.analysis.fingerprints import signature_of
from harness.analysis.owners import NO_ANSWERS, BisectAnswers, owner_of
from harness.records import Failure, Outcome, Stage

_LONGEST_CAUSE = 300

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
    r"^(?:wrong |misplaced |SIG)": "`harness repro --shrink` narrows it down to the operator.",
}


@dataclass(frozen=True)
class Explanation:
    """What a reader is told of a failure."""

    cause: str
    # Empty where they are not known, like `remedy`.
    user_line: str
    # A package's name, "the case", "the machine" or "the flow NAME".
    owner: str
    remedy: str


def explain(outcome: Outcome, answers: BisectAnswers = NO_ANSWERS) -> Explanation:
    """All its fields are empty for an outcome without a failure."""
    if outcome.failure is None:
        return Explanation("", "", "", "")
    cause = cause_of(outcome.failure, outcome.stage, outcome.case)
    general = (text for found, text in _REMEDIES.items() if re.search(found, cause))
    remedy = outcome.failure.remedy or next(general, "")
    return Explanation(cause, outcome.failure.user_line, owner_of(outcome, answers), remedy)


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
