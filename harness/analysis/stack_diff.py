"""All that differs between two stacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.coverage import Coverage, coverage
from harness.analysis.groups import ChangeGroup
from harness.analysis.lanes import predecessors
from harness.analysis.metrics import DEFAULT_THRESHOLDS, Thresholds
from harness.analysis.pairs import Apart, PackageMove, case_packages, compare_cell, groups_of
from harness.analysis.rows import Cell, StoredHistory
from harness.analysis.schedule import Schedule
from harness.analysis.timings import TimingStep, step
from harness.analysis.verdicts import by_cell
from harness.records import Outcome, Stack


@dataclass(frozen=True)
class StackDiff:
    """What differs between two stacks. Each cell is in one of `groups`, `unchanged` and `apart`."""

    before: Stack
    after: Stack
    coverage: tuple[Coverage, Coverage]
    groups: list[ChangeGroup]
    unchanged: list[Cell]
    apart: dict[Apart, list[Cell]]
    slower: list[TimingStep]
    case_packages: list[PackageMove]
    # The outcomes of each cell that succeeds on both.
    passing: list[tuple[Outcome, Outcome]]


def compare(
    source: StoredHistory, before: Stack, after: Stack, thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> StackDiff:
    old, new = by_cell(source.outcomes(before)), by_cell(source.outcomes(after))
    compared, apart = [], defaultdict(list)
    for cell in sorted(old | new):
        found = compare_cell(old.get(cell, []), new.get(cell, []), thresholds)
        if isinstance(found, Apart):
            apart[found].append(cell)
        else:
            compared.append(found)
    unchanged = [one.after.outcome.cell for one in compared if not one.change]
    pairs = ((one.before.outcome, one.after.outcome) for one in compared)
    jobs = Schedule(source).jobs
    return StackDiff(
        before,
        after,
        (
            coverage(source.runs(before), len(old), jobs(before)),
            coverage(source.runs(after), len(new), jobs(after)),
        ),
        groups_of(compared),
        unchanged,
        dict(apart),
        list(_slower(source, before, after, unchanged, thresholds)),
        case_packages((old[cell][-1], new[cell][-1]) for cell in old.keys() & new.keys()),
        [pair for pair in pairs if all(outcome.status.is_success for outcome in pair)],
    )


def _slower(
    source: StoredHistory, before: Stack, after: Stack, cells: list[Cell], limits: Thresholds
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


def _seconds(source: StoredHistory, stacks: Sequence[Stack]) -> dict[Cell, list[float]]:
    seconds = defaultdict(list)
    for stack in stacks:
        rows = [row for row in source.rows(stack) if row.status.is_success and not row.reused]
        shortest = {row.cell: row.seconds for row in sorted(rows, key=lambda row: -row.seconds)}
        for cell, time in shortest.items():
            seconds[cell].append(time)
    return seconds
