"""One fingerprint across all lanes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from harness.analysis import ChangeKind, Explanation, KnownFailure, Verdict, explain, fingerprint
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.records import Outcome, Stack
from harness.report.model import LaneView, ReportData


@dataclass
class Sighting:
    """One cell that had the failure in one lane."""

    lane: LaneView
    cell: Cell
    first: int
    last: int
    verdict: Verdict
    # What the cell gave on the last stack that said something about it.
    now: Verdict

    @property
    def is_open(self) -> bool:
        return fingerprint(self.now.outcome) == fingerprint(self.verdict.outcome)


@dataclass
class FailurePage:
    fingerprint: str
    sightings: list[Sighting]
    # The newest run that shows it, and what that run says.
    example: Outcome
    why: Explanation
    # None unless every cell in which it is open is accepted.
    known: KnownFailure | None
    # Each time that it came or went.
    changes: list[ChangeGroup] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        return sorted({sighting.cell for sighting in self.sightings})

    @property
    def open_cells(self) -> int:
        return len({sighting.cell for sighting in self.sightings if sighting.is_open})

    @property
    def onset(self) -> ChangeGroup | None:
        return next((g for g in reversed(self.changes) if g.kind != ChangeKind.FIX), None)

    def seen(self) -> Iterator[tuple[LaneView, Stack, Stack]]:
        """The first and the last stack, in each lane."""
        for lane, same in groupby(self.sightings, key=lambda sighting: sighting.lane):
            own, stacks = list(same), lane.timeline.stacks
            yield lane, stacks[min(s.first for s in own)], stacks[max(s.last for s in own)]


def failure_pages(report: ReportData) -> dict[str, FailurePage]:
    """Open failures first, the widest first. Errors and flakes have a page too."""
    sightings = defaultdict(list)
    for lane in report.lanes:
        for cause, sighting in _sightings(lane):
            sightings[cause].append(sighting)
    pages = {cause: _page(report, cause, own) for cause, own in sightings.items()}
    for column in report.columns.values():
        for group in column.night.groups:
            if cause := group.fingerprint or "":
                # A later run of an edited case may have taken the place of the one that changed.
                if cause not in pages:
                    why, known = explain(group.example), report.accepting_all(group)
                    pages[cause] = FailurePage(cause, [], group.example, why, known)
                pages[cause].changes.append(group)
    ranked = sorted(pages.values(), key=lambda p: (-p.open_cells, -len(p.cells), p.fingerprint))
    return {page.fingerprint: page for page in ranked}


def _sightings(lane: LaneView) -> Iterator[tuple[str, Sighting]]:
    for cell, track in sorted(lane.timeline.tracks.items()):
        found: dict[str, Sighting] = {}
        for span in track.spans:
            if span.last in lane.indexes and (cause := fingerprint(span.verdict.outcome)):
                now = (track.basis if span.counts and track.basis else track.spans[-1]).verdict
                first = found[cause].first if cause in found else span.first
                found[cause] = Sighting(lane, cell, first, span.last, span.verdict, now)
        yield from found.items()


def _page(report: ReportData, cause: str, sightings: list[Sighting]) -> FailurePage:
    def stack_of(sighting: Sighting) -> Stack:
        return sighting.lane.timeline.stacks[sighting.last]

    newest = max(sightings, key=lambda one: (stack_of(one).day, one.last))
    example = newest.verdict.outcome
    shown = [newest, *(sighting for sighting in sightings if sighting.is_open)]
    entries = [report.accepting(one.verdict.outcome, stack_of(one)) for one in shown]
    known = entries[0] if all(entries) else None
    return FailurePage(cause, sightings, example, explain(example), known)
