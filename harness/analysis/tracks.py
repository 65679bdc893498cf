"""One cell along a lane, kept as stretches of equal results so that a year fits in memory."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan, nan
from operator import attrgetter

from msgspec.msgpack import encode
from msgspec.structs import replace

from harness.analysis.extents import Extent
from harness.analysis.fingerprints import fingerprint, signature
from harness.analysis.metrics import Thresholds
from harness.analysis.rows import Cell
from harness.analysis.timings import TimingStep, steps
from harness.analysis.verdicts import Verdict
from harness.records import Outcome, Stack

_first = attrgetter("first")
_RAN = re.compile(b"\x01+")


@dataclass(slots=True)
class ResultSpan:
    """Stacks, by index and inclusive, on which a cell's runs differ only in times and logs."""

    first: int
    last: int
    # The last stack for which it is the cell's state, whether or not the cell ran there.
    until: int
    # Those of one of the stacks. The others' differ only in times and logs.
    verdict: Verdict
    runs: list[Outcome]
    fingerprint: str | None
    # All that a change can depend on. Spans with equal facts need not be compared.
    facts: bytes
    # It is evidence about its stacks: no flake, skip or fault, nor a pass that checked too little.
    counts: bool


class Track:
    """One cell's results on the stacks of a timeline."""

    __slots__ = ("cell", "evidence", "mark", "max_error", "ran", "seconds", "spans")

    def __init__(self, cell: Cell, stacks: int) -> None:
        self.cell = cell
        self.spans: list[ResultSpan] = []
        # Those that count.
        self.evidence: list[ResultSpan] = []
        # By stack. The numbers are NaN where unknown, as the time of a reused outcome is.
        self.ran = bytearray(stacks)
        self.seconds = array("f", [nan]) * stacks
        self.max_error = array("f", [nan]) * stacks
        # The `LightRow.mark` of the last span. A stack with the same one only extends that span.
        self.mark: Hashable = None

    def at(self, index: int) -> ResultSpan | None:
        """What the cell gave on that stack, if it ran there."""
        if not self.ran[index]:
            return None
        return self.spans[bisect_right(self.spans, index, key=_first) - 1]

    def evidence_at(self, index: int) -> ResultSpan | None:
        """The last evidence up to that stack, unless the cell has been dropped since."""
        count = bisect_right(self.evidence, index, key=_first)
        return (
            self.evidence[count - 1] if count and self.evidence[count - 1].until >= index else None
        )

    def stretches(self, start: int = 0) -> Iterator[tuple[int, int, ResultSpan]]:
        """The first and last index of each part of a span in which the cell missed no stack."""
        for span in self.spans:
            for match in _RAN.finditer(self.ran, max(start, span.first), span.last + 1):
                yield match.start(), match.end() - 1, span

    def extend(
        self, index: int, verdict: Verdict, runs: list[Outcome], facts: bytes, counts: bool
    ) -> None:
        outcome, end = verdict.outcome, len(self.ran) - 1
        span = ResultSpan(index, index, end, verdict, runs, fingerprint(outcome), facts, counts)
        last = self.spans[-1] if self.spans else None
        if last and last.until == end and _as_shown(last) == _as_shown(span):
            last.last, last.verdict, last.runs = index, verdict, runs
            return
        self._end(index, evidence_too=counts)
        self.spans.append(span)
        if counts:
            self.evidence.append(span)

    def drop(self, index: int) -> None:
        """The project no longer has the cell, so nothing is expected of it from that stack on."""
        self._end(index, evidence_too=True)
        self.mark = None

    def _end(self, index: int, evidence_too: bool) -> None:
        for span in (*self.spans[-1:], *self.evidence[-1:]):
            if evidence_too or not span.counts:
                span.until = min(span.until, index - 1)

    def measure(self, index: int, outcome: Outcome, runs: Sequence[Outcome]) -> None:
        """Set the time and error for a stack with several `runs`, whose verdict is `outcome`."""
        times = [
            run.metrics.total_seconds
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


def _as_shown(span: ResultSpan) -> tuple[object, ...]:
    found = signature(span.verdict.outcome)
    verdict = span.verdict.flaky, span.verdict.confirmed, span.counts
    return span.facts, verdict, found and found.raw


def facts_of(runs: list[Outcome]) -> bytes:
    each = [_facts(run) for run in runs]
    if len(set(each)) == 1:
        return each[0]
    # Among runs that differ, the verdict depends on their order and on which were fresh.
    return encode([(facts, run.fresh) for facts, run in zip(each, runs, strict=True)])


def _facts(run: Outcome) -> bytes:
    info, error = run.info, run.metrics.max_error if run.failure else None
    return encode(
        (
            (run.status, run.stage, fingerprint(run), run.vacuous, run.reuse_key is None),
            (run.stack.platform, info.revision, info.files, info.tags, run.extra_versions),
            (run.inputs_digest, run.weights_digest, run.failure and Extent.of(run)),
            replace(run.metrics, seconds={}, peak_memory=None, max_error=error),
        )
    )
