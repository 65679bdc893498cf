"""Reads a history one stack at a time, and loads whole outcomes only where a light row differs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from harness.analysis.changes import Change, change
from harness.analysis.coverage import coverage
from harness.analysis.groups import group_changes
from harness.analysis.lanes import predecessors
from harness.analysis.metrics import DEFAULT_THRESHOLDS, Thresholds
from harness.analysis.rows import Cell, LightRow, Source
from harness.analysis.timeline import LaneNight, Timeline
from harness.analysis.tracks import Track
from harness.analysis.verdicts import Verdict, by_cell, settle, settle_cells
from harness.records import Lane, Outcome, Stack


def timelines(
    source: Source,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    stacks: Sequence[Stack] | None = None,
) -> list[Timeline]:
    """One for each lane and platform, in lane order. `stacks` are all of the source's, or some."""
    stacks = source.stacks() if stacks is None else stacks
    lanes: dict[tuple[Lane | None, str], list[Stack]] = defaultdict(list)
    for stack in stacks:
        lanes[stack.lane, stack.platform].append(stack)
    found = []
    for (lane, platform), own in lanes.items():
        sweep = _Sweep(source, [*predecessors(own[0], stacks), *own], thresholds)
        nights = [sweep.night(index) for index in range(len(sweep.stacks))]
        found.append(Timeline(lane, platform, nights, sweep.tracks, thresholds))
    return found


class _Sweep:
    def __init__(self, source: Source, stacks: Sequence[Stack], thresholds: Thresholds) -> None:
        self.stacks = stacks
        self.tracks: dict[Cell, Track] = {}
        self._source = source
        self._thresholds = thresholds

    def night(self, index: int) -> LaneNight:
        stack = self.stacks[index]
        present, differing = self._skim(index, self._source.rows(stack))
        changes, confirmed = [], set()
        for cell, runs in by_cell(self._source.outcomes(stack, cells=differing)).items():
            track = self.tracks[cell]
            if stack.lane and track.basis:
                after = _continuing(track.basis.verdict.outcome, runs)
                found = change(track.basis.verdict.outcome, after.outcome, self._thresholds)
                if found and not after.flaky:
                    changes.append((track.basis.last, found))
                    if after.confirmed:
                        confirmed.add(cell)
            verdict = settle(runs)
            track.extend(index, verdict)
            if runs[1:]:
                track.measure(index, verdict.outcome, runs)
        verdicts = [track.spans[-1].verdict for track in present]
        return LaneNight(
            stack,
            coverage(self._source.runs(stack), len(present)),
            Counter([(verdict.outcome.flow, verdict.outcome.status) for verdict in verdicts]),
            group_changes(self._with_true_befores(changes), confirmed),
            sorted(verdict.outcome.cell for verdict in verdicts if verdict.flaky),
        )

    def _skim(self, index: int, rows: list[LightRow]) -> tuple[list[Track], list[Cell]]:
        """The tracks of the cells that ran, and the cells that need a closer look."""
        present: list[Track] = []
        differing = []
        for row in rows:
            track = self.tracks.get(row.cell)
            if track is None:
                track = self.tracks[row.cell] = Track(row.cell, len(self.stacks))
            if track.ran[index]:
                # Several runs, whose verdict depends on their order too.
                track.mark = None
                differing.append(row.cell)
                continue
            track.ran[index] = True
            present.append(track)
            if not row.reused:
                track.seconds[index] = row.seconds
            if row.max_error is not None:
                track.max_error[index] = row.max_error
            mark: Hashable = row.status, row.stage, row.mark
            if mark != track.mark:
                track.mark = mark
                differing.append(row.cell)
        looked_at = set(differing)
        for track in present:
            if track.cell not in looked_at:
                track.spans[-1].last = index
        return present, differing

    def _with_true_befores(self, changes: list[tuple[int, Change]]) -> Iterator[Change]:
        """A span's outcome may be from an older stack than the last on which it was seen."""
        by_stack = defaultdict(list)
        for index, found in changes:
            by_stack[index].append(found)
        for index, same in by_stack.items():
            cells = [found.after.cell for found in same]
            verdicts = settle_cells(self._source.outcomes(self.stacks[index], cells=cells))
            yield from (replace(one, before=verdicts[one.after.cell].outcome) for one in same)


def _continuing(before: Outcome, runs: list[Outcome]) -> Verdict:
    """Prefers the runs from before an edit, so that a later edit does not erase the change."""
    return settle([run for run in runs if run.info.same_series(before.info)] or runs)
