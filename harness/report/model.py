"""All that the pages are made from, read from the history once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import accumulate
from typing import Annotated

from msgspec import Meta

from harness.analysis import (
    Bisection,
    KnownFailure,
    Thresholds,
    Timeline,
    timelines,
)
from harness.analysis.baselines import project_accepting
from harness.analysis.bisections import bisection_for, fullest
from harness.analysis.explanations import explain
from harness.analysis.groups import ChangeGroup
from harness.analysis.owners import bisect_answers
from harness.analysis.rows import Cell
from harness.analysis.status import StackStatus
from harness.grouping import grouped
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
    # Lanes and platforms that are no longer run. They keep their pages, and affect no status.
    retired: tuple[str, ...] = ()

    def link(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/{path}" if self.url else path


@dataclass(eq=False)
class LaneView:
    """A lane on one platform."""

    timeline: Timeline
    name: str
    # Of the stacks that belong to it. The canary's timeline begins with a release that does not.
    indexes: range
    columns: list[StackStatus]


class ReportData:
    """The lanes, settings and bisections that the site and the summary show."""

    def __init__(self, history: History, project: Project, now: datetime | None = None) -> None:
        self.settings = project.table("report", ReportSettings)
        self.thresholds = project.table("changes", Thresholds)
        self.rendered = now or datetime.now(UTC).replace(microsecond=0)
        self.accepting = project_accepting(project)
        real = timelines(history, self.thresholds, lambda stack: not is_mix(stack.name))
        self.lanes = self._views(real, "other stacks")
        # Only a bisect builds a mix, so mixes are listed apart and affect no status.
        mixes = timelines(history, self.thresholds, lambda stack: is_mix(stack.name))
        self.mixes = self._views(mixes, "bisect mixes")
        self.stage_seconds = {
            stack.key: history.stage_seconds(stack)
            for lane in self.lanes
            for stack in lane.timeline.stacks[-RECENT:]
        }
        bisections = history.bisections()
        self._bisections = grouped(bisections, lambda found: (found.case, found.flow))
        self.explain = partial(explain, answers=bisect_answers(history, bisections))

    @cached_property
    def latest(self) -> list[StackStatus]:
        """The newest stack of each lane that is still run."""
        newest, retired = (lane.columns[-1] for lane in self.lanes), set(self.settings.retired)
        return [one for one in newest if retired.isdisjoint([one.stack.lane, one.stack.platform])]

    @cached_property
    def shifts(self) -> dict[LaneView, int]:
        """What turns an index in a lane's timeline into one in `columns`."""
        starts = accumulate((len(lane.columns) for lane in self.lanes), initial=0)
        return {lane: at - lane.indexes.start for lane, at in zip(self.lanes, starts, strict=False)}

    def lane_name(self, stack: Stack) -> str:
        own = stack.lane, stack.platform
        return next(v.name for v in self.lanes if (v.timeline.lane, v.timeline.platform) == own)

    def accepting_all(self, group: ChangeGroup) -> KnownFailure | None:
        """The example's entry, unless the failure also came in a cell that has none."""
        entries = [self.accepting(change.subject, change.subject.stack) for change in group.changes]
        return entries[0] if all(entries) else None

    @cached_property
    def cells(self) -> list[Cell]:
        return sorted({cell for lane in self.lanes for cell in lane.timeline.tracks})

    @cached_property
    def columns(self) -> dict[str, StackStatus]:
        """By the stack's key; lane by lane, oldest first."""
        return {column.stack.key: column for lane in self.lanes for column in lane.columns}

    def recent(self, lanes: Iterable[LaneView]) -> list[list[StackStatus]]:
        """The newest stacks of each lane, as many as fit side by side."""
        found: dict[LaneView, list[StackStatus]] = {}
        waiting, room = sorted(own := list(lanes), key=lambda lane: len(lane.indexes)), RECENT + 2
        for done, lane in enumerate(waiting):
            share = min(RECENT, max(2, room // (len(waiting) - done)))
            found[lane] = lane.columns[-share:]
            room -= len(found[lane])
        return [found[lane] for lane in own]

    def bisections(self, cells: Iterable[Cell]) -> list[Bisection]:
        """The fullest answer for each boundary of these cells."""
        found = (bisection for cell in cells for bisection in self._bisections.get(cell, ()))
        boundaries = grouped(found, lambda b: (b.case, b.flow, b.before.key, b.after.key))
        return list(map(fullest, boundaries.values()))

    def bisection_of(self, group: ChangeGroup) -> Bisection | None:
        return bisection_for(group.changes, self.bisections(group.cells))

    def _views(self, found: list[Timeline], laneless: str) -> list[LaneView]:
        several = len({timeline.platform for timeline in found}) > 1
        views = []
        for timeline in found:
            name = (timeline.lane or laneless) + (f" on {timeline.platform}" if several else "")
            borrowed = sum(stack.lane != timeline.lane for stack in timeline.stacks)
            indexes = range(borrowed, len(timeline.stacks))
            columns = [StackStatus(timeline, i, self.accepting, self.rendered) for i in indexes]
            views.append(LaneView(timeline, name, indexes, columns))
        return views


def stack_id(stack: Stack) -> str:
    return slug(stack.name, stack.key)
