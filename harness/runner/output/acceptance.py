"""Decides what each result means for the exit status."""

import functools
from dataclasses import dataclass
from pathlib import Path

from harness.analysis import (
    KnownFailures,
    Thresholds,
    change,
    known_files,
    metric_regressions,
    same_failure,
)
from harness.analysis.pairs import shows_less
from harness.analysis.verdicts import is_machine_fault
from harness.errors import ExitStatus
from harness.project import Project
from harness.records import Outcome, Status
from harness.runner.results import Result, StackResult


@dataclass(frozen=True)
class Standing:
    """What one result means for the exit status."""

    result: Result
    # The cell's outcome on the baseline, or else on the lane's previous stack.
    before: Outcome | None = None
    status: ExitStatus = ExitStatus.OK
    # Why a failure is accepted.
    accepted: str | None = None
    # known.toml expects a failure that did not come.
    fixed: bool = False
    # Of a passing cell, against the baseline or its budget.
    regressions: tuple[str, ...] = ()


class Acceptance:
    """Judges results against known.toml and the baseline."""

    def __init__(self, project: Project, files: list[Path], use_known: bool) -> None:
        self.thresholds = project.table("changes", Thresholds)
        self.baseline: StackResult | None = None
        # A stack's key -> what the project gave on it at the revision of `--against`.
        self.against: dict[str, StackResult] = {}
        load = functools.cache(KnownFailures.load)
        self._known = {
            file: load(*known_files(file, project.root) if use_known else ()) for file in files
        }

    def standing(self, result: Result, run: StackResult | None = None) -> Standing:
        """Without the finished `run`, the previous stack and the budget are left out."""
        outcome, known = result.outcome, self._known[result.file]
        baseline = self.against.get(outcome.stack.key, self.baseline)
        base = baseline.results.get(outcome.cell) if baseline else None
        before = run.before.get(outcome.cell) if run else None
        standing = functools.partial(Standing, result, base.outcome if base else before)
        if outcome.status is Status.ERROR:
            return standing(_status_of_error(outcome, base.outcome if base else before))
        if outcome.status.is_failure:
            if entry := known.accepting(outcome):
                return standing(accepted=str(entry))
            if base and same_failure(base.outcome, outcome):
                return standing(accepted=f"also on {base.outcome.stack.name}")
            return standing(ExitStatus.FAILURES)
        is_success = outcome.status.is_success
        worse = metric_regressions(base.outcome, outcome, self.thresholds) if base else []
        # A lower SQNR is shown, but the result is still within its tolerance.
        costly = any("sqnr" not in regression.metric for regression in worse)
        faults = list(run.budgets[outcome.cell].breaches(outcome)) if run and is_success else []
        if base and outcome.stack.key in self.against and _tests_less(base.outcome, outcome):
            faults.append(
                f"it is no longer compared with eager, as it was at {base.outcome.stack.name}"
            )
        return standing(
            ExitStatus.FAILURES if costly or faults else ExitStatus.OK,
            fixed=bool(known.fixed(outcome)),
            regressions=(*map(str, worse), *faults),
        )


def _tests_less(before: Outcome, now: Outcome) -> bool:
    was_skipped = now.status is Status.SKIPPED and before.status.is_success
    return was_skipped or (before.status.is_success and shows_less(before, now))


def _status_of_error(outcome: Outcome, before: Outcome | None) -> ExitStatus:
    if is_machine_fault(outcome):
        return ExitStatus.INCOMPLETE
    # The same case worked on another stack, so it is not the case that is faulty.
    return ExitStatus.FAILURES if before and change(before, outcome) else ExitStatus.USAGE
