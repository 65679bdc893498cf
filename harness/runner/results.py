"""What a run gives back."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.analysis import Verdict, fingerprint
from harness.records import Failure, Outcome, Stack


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    # The case's file on this machine.
    file: Path
    # It was known already, and did not run now.
    cached: bool = False
    flaky: bool = False
    # A fresh process gave it.
    confirmed: bool = False
    # It ran in a fork, and an earlier outcome of the same cell says otherwise.
    contested: bool = False

    @classmethod
    def of(cls, verdict: Verdict, file: Path, newest: Outcome | None = None) -> "Result":
        outcome = newest or verdict.outcome
        return cls(outcome, file, False, verdict.flaky, verdict.confirmed, verdict.disputed)

    def replacing(self, earlier: "Result") -> "Result":
        """For a fresh process's result: it overrules a fork, but not another fresh process."""
        varies = earlier.outcome.fresh and differ(earlier.outcome, self.outcome)
        return replace(self, flaky=self.flaky or varies)


@dataclass
class StackResult:
    stack: Stack
    results: dict[tuple[str, str], Result] = field(default_factory=dict)
    # The stack cannot be imported. Each result is then an `error`, and none is stored.
    broken: Failure | None = None
    # The cell's outcome on the lane's previous stack, where it has one for the same case.
    before: dict[tuple[str, str], Outcome] = field(default_factory=dict)


def differ(first: Outcome, second: Outcome) -> bool:
    return (first.status, fingerprint(first)) != (second.status, fingerprint(second))
