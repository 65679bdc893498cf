"""Reads a history one stack at a time, and loads whole outcomes only where a light row differs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from harness.analysis.coverage import Coverage, coverage
from harness.analysis.lanes import lane_rank, predecessors
from harness.analysis.metrics import DEFAULT_THRESHOLDS, Thresholds
from harness.analysis.pairs import Compared, case_packages, compare_cell, groups_of, shows_less
from harness.analysis.rows import Cell, LightRow, StoredHistory
from harness.analysis.schedule import Schedule
from harness.analysis.timeline import LaneNight, NoEvidence, Timeline
from harness.analysis.tracks import Track, facts_of
from harness.analysis.verdicts import by_cell, counted_as, settle
from harness.grouping import grouped
from harness.records import Outcome, Stack, Status


def timelines(
    source: StoredHistory,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    wanted: Callable[[Stack], bool] = lambda _: True,
) -> list[Timeline]:
    """One for each lane and platform, in lane order."""
    schedule = Schedule(source)
    stacks = sorted(filter(wanted, schedule.stacks), key=lane_rank)
    lanes = grouped(stacks, lambda stack: (stack.lane, stack.platform))
    found = []
    for (lane, platform), own in lanes.items():
        first = next((stack for stack in own if stack.versions), own[0])
        borrowed = [stack for stack in predecessors(first, stacks) if stack.lane != lane]
        sweep = _Sweep(source, schedule, [*borrowed, *own], thresholds)
        nights = [sweep.night(index) for index in range(len(sweep.stacks))]
        found.append(Timeline(lane, platform, nights, sweep.tracks, thresholds))
    return found


class _Sweep:
    """Builds the tracks of one timeline, a stack at a time and oldest first."""

    def __init__(
        self,
        source: StoredHistory,
        schedule: Schedule,
        stacks: Sequence[Stack],
        thresholds: Thresholds,
    ) -> None:
        self.stacks = stacks
        self.tracks: dict[Cell, Track] = {}
        self._source = source
        self._schedule = schedule
        self._thresholds = thresholds
        self._last_used = source.last_used()
        # The cells that have given evidence in this lane, and have not been dropped since.
        self._expected: set[Cell] = set()

    def night(self, index: int) -> LaneNight:
        stack = self.stacks[index]
        present, differing = self._skim(index, self._source.rows(stack))
        loaded = by_cell(self._source.outcomes(stack, cells=differing))
        facts = {cell: facts_of(runs) for cell, runs in loaded.items()}
        compared = list(self._compare(index, loaded, facts)) if stack.lane else []
        for cell, runs in loaded.items():
            self._extend(index, self.tracks[cell], runs, facts[cell])
        stored, jobs = self._source.runs(stack), self._schedule.jobs(stack)
        covered = coverage(stored, len(present), jobs)
        outcomes = [track.spans[-1].verdict.outcome for track in present]
        last_used = self._last_used.get(stack.key)
        return LaneNight(
            stack=stack,
            coverage=covered,
            cell_counts=Counter([(outcome.flow, counted_as(outcome)) for outcome in outcomes]),
            groups=groups_of(compared),
            no_evidence=self._without_evidence(index, present, covered),
            case_packages=case_packages(
                (one.before.outcome, one.after.outcome) for one in compared
            ),
            began=stored[0].created if stored else last_used,
            ran=last_used,
            planned=jobs[-1].created if jobs else None,
        )

    def _compare(
        self, index: int, loaded: dict[Cell, list[Outcome]], facts: dict[Cell, bytes]
    ) -> Iterator[Compared]:
        """Each cell against its last evidence, however many stacks back that is."""
        by_stack = defaultdict(list)
        for cell, runs in loaded.items():
            if (last := self.tracks[cell].evidence_at(index)) and last.facts != facts[cell]:
                found = compare_cell(last.runs, runs, self._thresholds)
                if isinstance(found, Compared) and (
                    found.change or found.before.outcome.extra_versions != runs[-1].extra_versions
                ):
                    by_stack[last.last].append(cell)
        # A span's runs may be from an older stack than the last on which the cell gave them.
        for earlier, cells in by_stack.items():
            for cell, old in by_cell(
                self._source.outcomes(self.stacks[earlier], cells=cells)
            ).items():
                if isinstance(found := compare_cell(old, loaded[cell], self._thresholds), Compared):
                    yield found

    def _extend(self, index: int, track: Track, runs: list[Outcome], facts: bytes) -> None:
        verdict = settle(runs)
        outcome, counts = verdict.outcome, verdict.counts
        if self.stacks[index].lane and (last := track.evidence_at(index)):
            before = last.verdict.outcome
            counts = counts and not shows_less(before, outcome)
            # A case that was edited so that it is skipped has been turned off on purpose.
            if outcome.status == Status.SKIPPED and not before.info.same_series(outcome.info):
                self._drop(index, track)
        track.extend(index, verdict, runs, facts, counts)
        if counts and self.stacks[index].lane:
            self._expected.add(track.cell)
        if runs[1:]:
            track.measure(index, outcome, runs)

    def _drop(self, index: int, track: Track) -> None:
        track.drop(index)
        self._expected.discard(track.cell)

    def _without_evidence(
        self, index: int, present: list[Track], covered: Coverage
    ) -> dict[NoEvidence, list[Cell]]:
        found = defaultdict(list)
        for track in [track for track in present if not track.spans[-1].counts]:
            verdict = track.spans[-1].verdict
            if verdict.flaky:
                found[NoEvidence.FLAKY].append(track.cell)
            elif verdict.outcome.status == Status.ERROR:
                found[NoEvidence.ERROR].append(track.cell)
            elif track.cell in self._expected:
                skipped = verdict.outcome.status == Status.SKIPPED
                found[NoEvidence.SKIPPED if skipped else NoEvidence.UNCHECKED].append(track.cell)
        absent = self._expected.difference([track.cell for track in present])
        if absent:
            # The cases of a file that cannot be imported are absent too, but they are not gone.
            outcomes = (track.spans[-1].verdict.outcome for track in present)
            faulty_files = {one.info.path for one in outcomes if one.status == Status.ERROR}
        for cell in absent:
            last = self.tracks[cell].evidence[-1].verdict.outcome
            if covered.would_have_run(last) and last.info.path not in faulty_files:
                self._drop(index, self.tracks[cell])
            else:
                found[NoEvidence.ABSENT].append(cell)
        return {reason: sorted(found[reason]) for reason in NoEvidence if reason in found}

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
            if row.status is Status.FAILED:
                mark = mark, row.max_error
            if mark != track.mark:
                track.mark = mark
                differing.append(row.cell)
        looked_at = set(differing)
        for track in present:
            if track.cell not in looked_at:
                track.spans[-1].last = index
        return present, differing
