"""One verdict from all the runs of a cell on a stack."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from harness.analysis.changes import Reading, reading
from harness.analysis.fingerprints import same_cause
from harness.analysis.reuse_keys import difference
from harness.analysis.rows import Cell
from harness.grouping import grouped
from harness.records import Outcome, Status

# A pass whose comparison could not have failed.
VACUOUS = "vacuous"


@dataclass(frozen=True, slots=True)
class Verdict:
    """What all the runs of one cell on one stack come to."""

    outcome: Outcome
    # The last two fresh processes disagree. The outcome is then the one that went wrong.
    flaky: bool = False
    # Two runs gave the outcome, one of them in a fresh process, and none since says otherwise.
    confirmed: bool = False
    # A fork contradicts an earlier run, and no fresh process has decided between them yet.
    disputed: bool = False

    @property
    def counts(self) -> bool:
        """Whether it says something about its stack."""
        return not self.flaky and reading(self.outcome) != Reading.NOTHING


def recency(run: Outcome) -> tuple[datetime, str]:
    """The order of runs. The id settles a tie the same way on every machine."""
    return run.created, run.id


def counted_as(outcome: Outcome) -> str:
    """Its status, unless that is a vacuous pass."""
    return VACUOUS if outcome.vacuous and not outcome.failure else outcome.status


def settle(outcomes: Iterable[Outcome]) -> Verdict:
    """`outcomes` are of one cell on one stack, in any order. There is at least one."""
    runs = list(outcomes)
    if len(runs) == 1:
        return Verdict(runs[0])
    runs.sort(key=recency)
    runs = [run for run in runs if run.info.same_series(runs[-1].info)]
    if all(map(is_machine_fault, runs)):
        return Verdict(runs[-1])
    runs = _comparable([run for run in runs if not is_machine_fault(run)])
    fresh = [index for index, run in enumerate(runs) if run.fresh]
    # A fresh process overrules the forks before it, and a later fork can only put it in doubt.
    if any(differ(run, runs[-1]) for run in runs[fresh[-1] if fresh else 0 :]):
        return Verdict(runs[-1], disputed=True)
    if not fresh:
        return Verdict(runs[-1])
    latest = [runs[index] for index in fresh[-2:]]
    if differ(latest[0], latest[-1]):
        return Verdict(latest[-1] if latest[-1].failure else latest[0], flaky=True)
    # An outcome that was stored again after an undone edit is no second run.
    real_runs = [run for run in runs if run.reused_from != run.stack.name]
    agreeing = [run for run in real_runs if not differ(run, runs[-1])]
    return Verdict(latest[-1], confirmed=len(agreeing) > 1)


def settle_cells(outcomes: Iterable[Outcome]) -> dict[Cell, Verdict]:
    """The verdict of each cell among the outcomes of one stack."""
    return {cell: settle(runs) for cell, runs in by_cell(outcomes).items()}


def by_cell(outcomes: Iterable[Outcome]) -> dict[Cell, list[Outcome]]:
    return grouped(outcomes, lambda outcome: outcome.cell)


def differ(one: Outcome, other: Outcome) -> bool:
    """Whether two runs of a cell disagree in their status, or in the cause of their failure."""
    return one.status != other.status or bool(one.failure and not same_cause(one, other))


def is_machine_fault(run: Outcome) -> bool:
    return run.status == Status.ERROR and run.reuse_key is None


def _comparable(runs: list[Outcome]) -> list[Outcome]:
    """Without the runs that had other inputs or a tighter limit: they are no flakes."""
    key = next((run.reuse_key for run in reversed(runs) if run.reuse_key), "")
    outdated = [i for i, run in enumerate(runs) if run.reuse_key and difference(run.reuse_key, key)]
    return [
        run
        for i, run in enumerate(runs)
        if (i not in outdated if run.reuse_key else i > max(outdated, default=-1))
        and not _limit_was_raised(run, runs[i + 1 :])
    ]


def _limit_was_raised(run: Outcome, later: list[Outcome]) -> bool:
    if run.status == Status.TIMEOUT:
        allowed = run.metrics.total_seconds
        return any(
            other.status != Status.TIMEOUT and other.metrics.total_seconds >= allowed
            for other in later
        )
    if run.failure and run.failure.kind == "MemoryLimit":
        return any(
            differ(other, run)
            and (other.metrics.peak_memory or 0) >= (run.metrics.peak_memory or 0)
            for other in later
        )
    return False
