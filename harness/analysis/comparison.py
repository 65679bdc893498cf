"""All that differs between two stacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.changes import change
from harness.analysis.coverage import Coverage, coverage
from harness.analysis.groups import ChangeGroup, group_changes
from harness.analysis.lanes import predecessors
from harness.analysis.metrics import DEFAULT_THRESHOLDS, Thresholds
from harness.analysis.rows import Cell, Source
from harness.analysis.timings import TimingStep, step
from harness.analysis.verdicts import Verdict, by_cell, settle
from harness.records import Outcome, Stack


@dataclass(frozen=True)
class StackDiff:
    """What differs between two stacks. Each cell is in one of `groups`, `unchanged` and `apart`."""

    before: Stack
    after: Stack
    coverage: tuple[Coverage, Coverage]
    groups: list[ChangeGroup]
    unchanged: list[Cell]
    # Why cells were not compared: flaky, edited, no verdict, only before or only after.
    apart: dict[str, list[Cell]]
    slower: list[TimingStep]


def compare(
    source: Source, before: Stack, after: Stack, thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> StackDiff:
    old, new = by_cell(source.outcomes(before)), by_cell(source.outcomes(after))
    changes, confirmed, unchanged = [], set(), []
    apart = defaultdict(list)
    for cell in sorted(old | new):
        pair = _verdicts(old.get(cell, []), new.get(cell, []))
        if isinstance(pair, str):
            apart[pair].append(cell)
        elif found := change(pair[0].outcome, pair[1].outcome, thresholds):
            changes.append(found)
            if pair[1].confirmed:
                confirmed.add(cell)
        else:
            unchanged.append(cell)
    return StackDiff(
        before,
        after,
        (coverage(source.runs(before), len(old)), coverage(source.runs(after), len(new))),
        group_changes(changes, confirmed),
        unchanged,
        dict(apart),
        list(_slower(source, before, after, unchanged, thresholds)),
    )


def _verdicts(old: list[Outcome], new: list[Outcome]) -> tuple[Verdict, Verdict] | str:
    """Those of the newest series that ran on both stacks, or why there are none to compare."""
    if not (old and new):
        return "only before" if old else "only after"
    for run in reversed(new):
        if earlier := [other for other in old if other.info.same_series(run.info)]:
            pair = settle(earlier), settle(o for o in new if o.info.same_series(run.info))
            if pair[0].flaky or pair[1].flaky:
                return "flaky"
            return pair if pair[0].counts and pair[1].counts else "no verdict"
    return "edited"


def _slower(
    source: Source, before: Stack, after: Stack, cells: list[Cell], limits: Thresholds
) -> Iterator[TimingStep]:
    """The stacks up to `before` against those from `after` on."""
    stacks, width = source.stacks(), limits.time_stacks
    lane = [
        s for s in stacks if after.lane and (s.lane, s.platform) == (after.lane, after.platform)
    ]
    earlier = [before, *predecessors(before, stacks)][:width]
    later = lane[lane.index(after) :][:width] if after in lane else []
    if len(earlier) == len(later) == width:
        was, now = _seconds(source, earlier), _seconds(source, later)
        for cell in cells:
            if found := step(was[cell], now[cell], limits):
                yield TimingStep(cell, before, after, *found)


def _seconds(source: Source, stacks: Sequence[Stack]) -> dict[Cell, list[float]]:
    seconds = defaultdict(list)
    for stack in stacks:
        rows = [row for row in source.rows(stack) if row.status.is_success and not row.reused]
        shortest = {row.cell: row.seconds for row in sorted(rows, key=lambda row: -row.seconds)}
        for cell, time in shortest.items():
            seconds[cell].append(time)
    return seconds
