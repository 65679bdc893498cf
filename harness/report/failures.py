"""One fingerprint across all lanes."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis import Change, ChangeKind, Explanation, KnownFailure
from harness.analysis.episodes import Episode
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.analysis.timeline import Outbreak
from harness.records import Outcome, Stack
from harness.report.model import LaneView, ReportData


@dataclass(frozen=True)
class Sighting:
    """An outbreak, with the lane that names its stacks."""

    lane: LaneView
    outbreak: Outbreak

    @property
    def first(self) -> Stack:
        return self.lane.timeline.stacks[self.outbreak.episodes[0].first]

    @property
    def last(self) -> Stack:
        return self.lane.timeline.stacks[self.outbreak.last]

    @property
    def fixed_in(self) -> Stack | None:
        index = self.outbreak.fixed_in
        return None if index is None else self.lane.timeline.stacks[index]

    @property
    def onset(self) -> Change | None:
        """The change with which it began, unless it was there from a cell's first run."""
        first = self.outbreak.episodes[0]
        changes = (
            c for group in self.lane.timeline.nights[first.first].groups for c in group.changes
        )
        return next((c for c in changes if c.after.cell == first.track.cell), None)


@dataclass
class FailurePage:
    """All that the site says of one cause."""

    fingerprint: str
    # Lane by lane, oldest first.
    sightings: list[Sighting]
    # The newest run that shows it, and what that run says.
    example: Outcome
    why: Explanation
    # None unless every cell in which it is open is accepted.
    known: KnownFailure | None
    # Each time that it came or went.
    changes: list[ChangeGroup] = field(default_factory=list)

    @cached_property
    def episodes(self) -> list[tuple[LaneView, Episode]]:
        """The open ones first."""
        found = [(one.lane, episode) for one in self.sightings for episode in one.outbreak.episodes]
        return sorted(found, key=lambda pair: (not pair[1].is_open, pair[1].track.cell))

    @cached_property
    def cells(self) -> list[Cell]:
        return sorted({episode.track.cell for _, episode in self.episodes})

    @cached_property
    def open_cells(self) -> int:
        return len({episode.track.cell for _, episode in self.episodes if episode.is_open})

    @property
    def fixed_in(self) -> list[Stack]:
        """For each lane; empty unless every lane has seen it fixed."""
        fixes = list({one.lane: one.fixed_in for one in self.sightings}.values())
        return list(filter(None, fixes)) if all(fixes) else []

    @property
    def onset(self) -> Change | None:
        """The newest change that began it."""
        onsets = filter(None, (one.onset for one in self.sightings))
        later = (group.changes[0] for group in self.changes if group.kind != ChangeKind.FIX)
        newest = max(onsets, key=lambda c: (c.after.stack.day, c.after.stack.order), default=None)
        return newest or next(later, None)


def failure_pages(report: ReportData) -> dict[str, FailurePage]:
    """Open failures first, the widest first. Errors and flakes have a page too."""
    sightings: dict[str, list[Sighting]] = defaultdict(list)
    for lane in report.lanes:
        for cause, outbreaks in lane.timeline.outbreaks.items():
            sightings[cause] += [
                Sighting(lane, one) for one in outbreaks if one.last in lane.indexes
            ]
    pages = {cause: _page(report, cause, own) for cause, own in sightings.items() if own}
    for column in report.columns.values():
        for group in column.night.groups:
            if cause := group.fingerprint or "":
                # A later run of an edited case may have taken the place of the one that changed.
                if cause not in pages:
                    why, known = report.explain(group.example), report.accepting_all(group)
                    pages[cause] = FailurePage(cause, [], group.example, why, known)
                pages[cause].changes.append(group)
    ranked = sorted(pages.values(), key=lambda p: (-p.open_cells, -len(p.cells), p.fingerprint))
    return {page.fingerprint: page for page in ranked}


def _page(report: ReportData, cause: str, sightings: list[Sighting]) -> FailurePage:
    seen = [
        (episode, one.lane.timeline.stacks[episode.last])
        for one in sightings
        for episode in one.outbreak.episodes
    ]
    newest = max(seen, key=lambda pair: (pair[1].day, pair[0].last))
    shown = [newest, *(pair for pair in seen if pair[0].is_open)]
    entries = [report.accepting(episode.outcome, stack) for episode, stack in shown]
    example = newest[0].outcome
    return FailurePage(
        cause, sightings, example, report.explain(example), entries[0] if all(entries) else None
    )
