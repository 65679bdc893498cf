"""What a run gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.analysis import Verdict
from harness.analysis.budgets import Budget
from harness.analysis.rows import Cell
from harness.analysis.verdicts import differ
from harness.errors import HarnessError, IncompleteError
from harness.records import Failure, Outcome, Stack


@dataclass(frozen=True, kw_only=True)
class Result(Verdict):
    """A cell's verdict, and how this run came by it."""

    # The case's file on this machine.
    file: Path
    # It was known already, and did not run now.
    cached: bool = False
    # Why it ran although the stack had an outcome of it.
    repeated_because: str = ""
    # On a stack at a commit, if it ran now: package -> the files of it that were imported.
    loaded: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, verdict: Verdict, file: Path, newest: Outcome | None = None, **how: Any
    ) -> "Result":
        """The `newest` run is the one shown, unless the cell is flaky."""
        outcome = newest if newest and not verdict.flaky else verdict.outcome
        confirmed = verdict.confirmed and not differ(outcome, verdict.outcome)
        return cls(outcome, verdict.flaky, confirmed, verdict.disputed, file=file, **how)

    @property
    def seconds(self) -> float:
        return self.outcome.metrics.total_seconds


@dataclass
class StackResult:
    """The results of the cells that were asked for on one stack."""

    stack: Stack
    results: dict[Cell, Result] = field(default_factory=dict)
    # The stack cannot be imported. Each result is then an `error`, and none is stored.
    broken: Failure | None = None
    # Why the stack could not be had for confirming.
    unavailable: HarnessError | None = None
    # The cell's outcome on the lane's previous stack, where it has one for the same case.
    before: dict[Cell, Outcome] = field(default_factory=dict)
    budgets: dict[Cell, Budget] = field(default_factory=dict)
    # The cells that are to be measured if they pass, and why some could not be.
    measured: list[Cell] = field(default_factory=list)
    unmeasured: dict[Cell, str] = field(default_factory=dict)


class CutShort(IncompleteError):
    """A stack's run ended early, as when the disk fills. `result` has the cells that finished."""

    def __init__(self, reason: str, result: StackResult) -> None:
        super().__init__(reason)
        self.result = result


@dataclass(frozen=True)
class FlowAbility:
    """How far a flow goes on one stack and this machine, and why no further."""

    name: str
    reach: Literal["runs", "lowers", "skipped", "broken"]
    reason: str = ""
    # Package -> the version that the flow adds to the stack.
    adds: dict[str, str] = field(default_factory=dict)
