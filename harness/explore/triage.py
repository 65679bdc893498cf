"""Which failures are worth a person's time, and which first."""

import re
from collections.abc import Hashable
from enum import StrEnum

from harness.analysis import KnownFailures, explain, fingerprint
from harness.analysis.changes import PROGRESS
from harness.analysis.known import FILE_NAME
from harness.project import BUILTIN, Project
from harness.records import Outcome, Stage, Status
from harness.tracebacks import frames_of

# How upstream says that it does not take something. Old runtimes abort to say it.
_REFUSAL = re.compile(
    r"not (?:\w+ )?(?:supported|implemented)|unsupported|n[o']t support|only supports?\b"
    r"|NotImplementedError|Unhandled (?:\w+ )?dtype|mismatched dtypes|Constraints violated"
    r"|Missing (?:operator|out variants)|not (?:in Core ATen|Aten Canonical)"
    # A kernel's check of dtypes, layouts, ranks or signs. One of sizes or indices may be a fault.
    r"|error 0x12:.*(?:dim.order|type|castable|\.dim\(\) ==|must be)",
    re.IGNORECASE,
)
_WORST_ELEMENT = re.compile(r"^wrong values .* got (\S+), expected (\S+), allowed ([\d.e+-]+\d|\d)")
# Among thousands of programs, a sound kernel now and then errs a little more than it is allowed.
_MARGIN = 3


class Harm(StrEnum):
    """What a failure does to a user, the worst first."""

    WRONG_RESULT = "wrong result"
    CRASH = "crash"
    ERROR = "error"
    REFUSAL = "refusal"

    @classmethod
    def of(cls, outcome: Outcome) -> "Harm":
        if outcome.failure and outcome.failure.kind == "Mismatch":
            return cls.WRONG_RESULT
        # A backend that is asked to compile a graph has said that it takes it.
        was_taken = outcome.failure and ", in preprocess\n" in outcome.failure.traceback
        if _REFUSAL.search(explain(outcome).cause) and not was_taken:
            return cls.REFUSAL
        return cls.ERROR if outcome.status is Status.FAILED else cls.CRASH

    @property
    def rank(self) -> int:
        return list(Harm).index(self)

    @property
    def is_grave(self) -> bool:
        return self in (Harm.WRONG_RESULT, Harm.CRASH)


def is_borderline(message: str) -> bool:
    """Whether it tells of wrong values that rounding may yet explain."""
    if not (found := _WORST_ELEMENT.match(message)):
        return False
    got, expected, allowed = found.groups()
    return float(allowed) > 0 and abs(float(got) - float(expected)) < _MARGIN * float(allowed)


def cause_key(outcome: Outcome) -> Hashable:
    """The fingerprint; or for an exception before the program runs, its two innermost frames.

    Messages often name a program's nodes, which would make each program's failure a cause.
    """
    assert outcome.failure is not None
    failure = outcome.failure
    frames = frames_of(failure.traceback, failure.kind, failure.message)[-2:]
    is_lowering = PROGRESS[outcome.stage] <= PROGRESS[Stage.SERIALIZE]
    is_placed = frames and (frames[-1].package or failure.in_own_flow)
    if is_lowering and is_placed and outcome.status is Status.FAILED:
        return failure.kind, *((frame.file, frame.line) for frame in frames)
    return fingerprint(outcome)


def all_known(project: Project) -> KnownFailures:
    """The entries of the project and of the built-in corpus."""
    nested = [file for top in (project.cases, BUILTIN / "cases") for file in top.rglob(FILE_NAME)]
    return KnownFailures.load(project.root / FILE_NAME, *nested)
