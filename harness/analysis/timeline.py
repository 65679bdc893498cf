"""The story of a lane on one platform. `harness.analysis.sweep` puts it together."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis.changes import ChangeKind, got_past
from harness.analysis.coverage import Coverage
from harness.analysis.fingerprints import fingerprint, signature_of
from harness.analysis.groups import ChangeGroup
from harness.analysis.metrics import Thresholds
from harness.analysis.rows import Cell
from harness.analysis.timings import TimingStep
from harness.analysis.tracks import ResultSpan, Track
from harness.records import Failure, Lane, Outcome, Stack, Status


@dataclass(frozen=True)
class LaneNight:
    """One stack of a timeline, be it a nightly or a release."""

    stack: Stack
    coverage: Coverage
    # (flow, status) -> cells.
    counts: Counter[tuple[str, Status]]
    # Against each cell's last verdict, however many stacks back that is.
    groups: list[ChangeGroup]
    flaky: list[Cell]


@dataclass
class Breakage:
    """Neighbouring stacks that cannot be imported, for one reason."""

    fingerprint: str
    failure: Failure
    last_good: Stack | None
    stacks: list[Stack] = field(default_factory=list)


@dataclass(frozen=True)
class FailureHistory:
    """One fingerprint along a lane."""

    fingerprint: str
    example: Outcome
    last_seen: Stack
    # Every cell that ever had it; and those whose latest verdict it is, however old that is.
    cells: list[Cell]
    failing: list[Cell]
    # Each time that it came, oldest first. Empty if it was there from the cells' first runs.
    onsets: list[ChangeGroup]
    # A fresh process has shown it.
    confirmed: bool
    # Every cell has passed since, and a fresh process has confirmed each fix.
    resolved: bool


@dataclass(frozen=True)
class Timeline:
    """Every cell's results and changes along one lane, on one platform."""

    # None for the stacks that have no neighbours, between which no change is drawn.
    lane: Lane | None
    platform: str
    # Oldest first. The canary's begin with the release that the first canary is built on.
    nights: list[LaneNight]
    tracks: dict[Cell, Track]
    thresholds: Thresholds

    @cached_property
    def stacks(self) -> list[Stack]:
        return [night.stack for night in self.nights]

    @cached_property
    def breakages(self) -> list[Breakage]:
        found: list[Breakage] = []
        last_good = None
        for night in self.nights:
            if failure := night.coverage.broken:
                cause = signature_of(failure).fingerprint
                if not found or (found[-1].fingerprint, found[-1].last_good) != (cause, last_good):
                    found.append(Breakage(cause, failure, last_good))
                found[-1].stacks.append(night.stack)
            elif night.counts:
                last_good = night.stack
        return found

    @cached_property
    def timing_steps(self) -> list[TimingStep]:
        tracks = self.tracks.values() if self.lane else ()
        return [s for track in tracks for s in track.timing_steps(self.stacks, self.thresholds)]

    @cached_property
    def failures(self) -> dict[str, FailureHistory]:
        """By fingerprint, the widest first. Flaky cells and faulty runs are left out."""
        spans: dict[str, list[ResultSpan]] = defaultdict(list)
        for track in self.tracks.values():
            for span in track.spans:
                if span.counts and (cause := fingerprint(span.verdict.outcome)):
                    spans[cause].append(span)
        onsets = defaultdict(list)
        for night in self.nights:
            for group in night.groups:
                if group.kind != ChangeKind.FIX:
                    onsets[group.fingerprint].append(group)
        found = [self._history(cause, spans[cause], onsets[cause]) for cause in spans]
        found.sort(key=lambda one: (-len(one.failing), -len(one.cells), one.fingerprint))
        return {one.fingerprint: one for one in found}

    def _history(
        self, cause: str, spans: list[ResultSpan], onsets: list[ChangeGroup]
    ) -> FailureHistory:
        latest = {span.verdict.outcome.cell: span for span in spans}
        newest = max(spans, key=lambda span: span.last)
        return FailureHistory(
            cause,
            newest.verdict.outcome,
            self.stacks[newest.last],
            sorted(latest),
            sorted(cell for cell, span in latest.items() if self.tracks[cell].basis is span),
            onsets,
            any(span.verdict.confirmed for span in spans),
            all(self._is_resolved(cell, span) for cell, span in latest.items()),
        )

    def _is_resolved(self, cell: Cell, failed: ResultSpan) -> bool:
        def is_confirmed(span: ResultSpan) -> bool:
            # That an edited case passes shows no fix.
            unedited = span.verdict.outcome.info.same_series(failed.verdict.outcome.info)
            fresh = unedited and span.verdict.confirmed
            return fresh or (cell, span.first) in self._confirmed_fixes

        return any(
            span.first > failed.last
            and span.counts
            and span.verdict.outcome.status.is_success
            and got_past(span.verdict.outcome, failed.verdict.outcome.stage)
            and is_confirmed(span)
            for span in self.tracks[cell].spans
        )

    @cached_property
    def _confirmed_fixes(self) -> set[tuple[Cell, int]]:
        return {
            (cell, index)
            for index, night in enumerate(self.nights)
            for group in night.groups
            if group.kind == ChangeKind.FIX and group.confirmed
            for cell in group.cells
        }
