"""All that the pages are made from, read from the history once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, NamedTuple

from msgspec import Meta

from harness.analysis import (
    Bisection,
    KnownFailure,
    ProjectFailures,
    Thresholds,
    Timeline,
    Verdict,
    timelines,
)
from harness.analysis.bisections import bisection_for
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.analysis.timeline import LaneNight
from harness.history import History
from harness.project import Project, Table
from harness.records import Stack
from harness.report.words import slug
from harness.stacks.names import is_mix

# How many stacks of a lane are shown one by one, and have their times split by stage.
RECENT = 14


class ReportSettings(Table, frozen=True):
    """`[tool.harness.report]`."""

    title: Annotated[str, Meta(min_length=1)] = "export-harness"
    # Where the site is published. The feed and the job summary link to it.
    url: Annotated[str, Meta(pattern=r"^(https?://[^\s<>()?#]+)?\Z")] = ""

    def link(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/{path}" if self.url else path


@dataclass(eq=False)
class LaneView:
    """A lane on one platform."""

    timeline: Timeline
    name: str
    # Of the stacks that belong to it. The canary's timeline begins with a release that does not.
    indexes: range

    @property
    def columns(self) -> list["Column"]:
        return [Column(self, index) for index in self.indexes]

    @property
    def newest(self) -> "Column":
        return Column(self, self.indexes[-1])


class Column(NamedTuple):
    """A stack in its lane."""

    lane: LaneView
    position: int

    @property
    def night(self) -> LaneNight:
        return self.lane.timeline.nights[self.position]

    @property
    def stack(self) -> Stack:
        return self.night.stack

    @property
    def previous(self) -> Stack | None:
        """The last earlier stack with outcomes."""
        earlier = self.lane.timeline.nights[: self.position] if self.stack.lane else []
        return next((night.stack for night in reversed(earlier) if night.counts), None)

    def verdict(self, cell: Cell) -> Verdict | None:
        track = self.lane.timeline.tracks.get(cell)
        return track.at(self.position) if track else None

    def verdicts(self) -> Iterator[Verdict]:
        found = (track.at(self.position) for track in self.lane.timeline.tracks.values())
        return filter(None, found)


class ReportData:
    """The lanes, settings and bisections that the site and the summary show."""

    def __init__(self, history: History, project: Project) -> None:
        self.settings = project.table("report", ReportSettings)
        self.thresholds = project.table("changes", Thresholds)
        self.rendered = datetime.now(UTC).replace(microsecond=0)
        stacks = history.stacks()
        real = [stack for stack in stacks if not is_mix(stack.name)]
        mixes = [stack for stack in stacks if is_mix(stack.name)]
        self.lanes = _lane_views(timelines(history, self.thresholds, real), "other stacks")
        # Only a bisect builds a mix, so mixes are listed apart and affect no status.
        self.mixes = _lane_views(timelines(history, self.thresholds, mixes), "bisect mixes")
        self.last_used = history.last_used()
        self.stage_seconds = {
            stack.key: history.stage_seconds(stack)
            for lane in self.lanes
            for stack in lane.timeline.stacks[-RECENT:]
        }
        self._bisections: dict[Cell, list[Bisection]] = defaultdict(list)
        for bisection in history.bisections():
            self._bisections[bisection.case, bisection.flow].append(bisection)
        self.accepting = ProjectFailures(project.root).accepting

    def accepting_all(self, group: ChangeGroup) -> KnownFailure | None:
        """The example's entry, unless the failure also came in a cell that has none."""
        entries = [self.accepting(change.subject) for change in group.changes]
        return entries[0] if all(entries) else None

    @cached_property
    def cells(self) -> list[Cell]:
        return sorted({cell for lane in self.lanes for cell in lane.timeline.tracks})

    @cached_property
    def columns(self) -> dict[str, Column]:
        """By the stack's key; lane by lane, oldest first."""
        return {column.stack.key: column for lane in self.lanes for column in lane.columns}

    @cached_property
    def columns_with_mixes(self) -> dict[str, Column]:
        return self.columns | {c.stack.key: c for view in self.mixes for c in view.columns}

    def recent(self, lanes: Iterable[LaneView]) -> list[list[Column]]:
        """The newest stacks of each lane, as many as fit side by side."""
        found: dict[LaneView, list[Column]] = {}
        waiting, room = sorted(own := list(lanes), key=lambda lane: len(lane.indexes)), RECENT + 2
        for done, lane in enumerate(waiting):
            share = min(RECENT, max(2, room // (len(waiting) - done)))
            found[lane] = [Column(lane, index) for index in lane.indexes[-share:]]
            room -= len(found[lane])
        return [found[lane] for lane in own]

    def bisections(self, cells: Iterable[Cell]) -> list[Bisection]:
        """The newest answer for each boundary of these cells."""
        found = (bisection for cell in cells for bisection in self._bisections.get(cell, ()))
        return list({(b.case, b.flow, b.before.key, b.after.key): b for b in found}.values())

    def bisection_of(self, group: ChangeGroup) -> Bisection | None:
        return bisection_for(group.changes, self.bisections(group.cells))


def stack_id(stack: Stack) -> str:
    return slug(stack.name, stack.key)


def _lane_views(found: list[Timeline], laneless: str) -> list[LaneView]:
    several = len({timeline.platform for timeline in found}) > 1
    views = []
    for timeline in found:
        name = (timeline.lane or laneless) + (f" on {timeline.platform}" if several else "")
        borrowed = sum(stack.lane != timeline.lane for stack in timeline.stacks)
        views.append(LaneView(timeline, name, range(borrowed, len(timeline.stacks))))
    return views
