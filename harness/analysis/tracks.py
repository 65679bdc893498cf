"""One cell along a lane, kept as stretches of equal results so that a year fits in memory."""

from array import array
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan, nan

from harness.analysis.fingerprints import fingerprint
from harness.analysis.metrics import Thresholds
from harness.analysis.rows import Cell
from harness.analysis.timings import TimingStep, steps
from harness.analysis.verdicts import Verdict
from harness.records import Outcome, Stack


@dataclass(slots=True)
class ResultSpan:
    """Stacks, by index and inclusive, with one status, stage, fingerprint, size and delegation."""

    first: int
    last: int
    # From one of those stacks, and standing for the others.
    verdict: Verdict

    @property
    def counts(self) -> bool:
        return self.verdict.counts


class Track:
    """One cell's results on the stacks of a timeline."""

    __slots__ = ("basis", "cell", "mark", "max_error", "ran", "seconds", "spans")

    def __init__(self, cell: Cell, stacks: int) -> None:
        self.cell = cell
        self.spans: list[ResultSpan] = []
        # By stack. The numbers are NaN where unknown, as the time of a reused outcome is.
        self.ran = bytearray(stacks)
        self.seconds = array("f", [nan]) * stacks
        self.max_error = array("f", [nan]) * stacks
        # The last span that counts, which the next one is compared with.
        self.basis: ResultSpan | None = None
        # Of the rows behind the last span.
        self.mark: Hashable = None

    def at(self, index: int) -> Verdict | None:
        """What stands for the cell on that stack, if it ran there."""
        if not self.ran[index]:
            return None
        return self.spans[bisect_right(self.spans, index, key=lambda span: span.first) - 1].verdict

    def extend(self, index: int, verdict: Verdict) -> None:
        if self.spans and _alike(self.spans[-1].verdict, verdict):
            self.spans[-1].last, self.spans[-1].verdict = index, verdict
        else:
            self.spans.append(ResultSpan(index, index, verdict))
        if self.spans[-1].counts:
            self.basis = self.spans[-1]

    def measure(self, index: int, outcome: Outcome, runs: Sequence[Outcome]) -> None:
        """Take the numbers of a stack with several `runs`, of which `outcome` stands."""
        times = [
            sum(run.metrics.seconds.values())
            for run in runs
            if run.status == outcome.status
            and run.info.same_series(outcome.info)
            and not run.reused_from
        ]
        # The shortest is the least disturbed: a fresh process also pays for warming up.
        self.seconds[index] = min(times, default=nan)
        error = outcome.metrics.max_error
        self.max_error[index] = nan if error is None else error

    def timing_steps(self, stacks: Sequence[Stack], limits: Thresholds) -> Iterator[TimingStep]:
        for series in self._successful_series():
            timed = [i for i in series if not isnan(self.seconds[i])]
            for at, was, now in steps([self.seconds[i] for i in timed], limits):
                yield TimingStep(self.cell, stacks[timed[at - 1]], stacks[timed[at]], was, now)

    def _successful_series(self) -> Iterator[list[int]]:
        indexes: list[int] = []
        info = self.spans[0].verdict.outcome.info
        for span in self.spans:
            outcome = span.verdict.outcome
            if not outcome.info.same_series(info):
                yield indexes
                indexes, info = [], outcome.info
            if outcome.status.is_success:
                indexes += range(span.first, span.last + 1)
        yield indexes


def _alike(one: Verdict, other: Verdict) -> bool:
    return one.outcome.info.same_series(other.outcome.info) and _facts(one) == _facts(other)


def _facts(verdict: Verdict) -> tuple[object, ...]:
    outcome, metrics = verdict.outcome, verdict.outcome.metrics
    return (
        (outcome.status, outcome.stage, fingerprint(outcome), verdict.flaky, verdict.confirmed),
        (metrics.pte_size, metrics.planned_memory, metrics.partitions),
        (metrics.delegated, metrics.undelegated),
    )
