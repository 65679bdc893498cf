"""What should have run on a stack, and did not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from harness.analysis.commands import selecting_flow
from harness.analysis.explanations import cause_of
from harness.records import Failure, Outcome, PlannedJob, Run
from harness.text import counted


@dataclass(frozen=True)
class Gap:
    """One way in which a stack's results are not whole."""

    # Holds no text from a case or a stack. `cause` may.
    text: str
    cause: str = ""
    cells: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Coverage:
    """How much of the work that was planned for a stack was done."""

    # Why the stack, or some of its shards, could not be imported.
    broken: Failure | None = None
    shards: int = 1
    # Shards that left no results, and cells that the others planned and did not finish.
    missing_shards: tuple[int, ...] = ()
    missing_cells: int = 0
    # Why the night's stack could not be pinned.
    unpinned: str = ""
    # The flows (empty for all) in which every case has run, and when those cases were read.
    in_full: dict[tuple[str, ...], datetime] = field(default_factory=dict)

    @property
    def gaps(self) -> list[Gap]:
        found = []
        if self.unpinned:
            found.append(Gap("it could not be planned", self.unpinned))
        if self.broken:
            who = "some shards cannot import it" if self.missing_cells else "it cannot be imported"
            found.append(Gap(who, cause_of(self.broken)))
        if len(self.missing_shards) == self.shards:
            found.append(Gap("its job was lost" if self.shards == 1 else "its jobs were lost"))
        elif lost := ", ".join(map(str, self.missing_shards)):
            noun = "shards" if self.missing_shards[1:] else "shard"
            found.append(Gap(f"{noun} {lost} of {self.shards} left no results"))
        if self.missing_cells:
            found.append(Gap(f"{counted(self.missing_cells, 'planned cell')} did not finish"))
        return found

    def would_have_run(self, earlier: Outcome) -> bool:
        """Whether the cell of an outcome on another stack ran here too, if it still exists."""
        flow = selecting_flow(earlier.flow)
        return any(
            read > earlier.created and (not flows or flow in flows)
            for flows, read in self.in_full.items()
        )


def coverage(runs: Sequence[Run], cells_run: int, jobs: Sequence[PlannedJob] = ()) -> Coverage:
    """From a stack's runs and jobs, oldest first, and how many of its cells have an outcome."""
    broken = next((run.broken for run in reversed(runs) if run.broken), None)
    if broken and not cells_run:
        return Coverage(broken)
    if jobs and jobs[-1].unpinned and not _was_run_later(jobs[-1], runs):
        return Coverage(unpinned=jobs[-1].unpinned)
    shards, planned = _largest_split(runs)
    missing = [shard for shard in range(1, shards + 1) if runs and shard not in planned]
    lost = [job.shard for job in jobs if job.lost and not _was_run_later(job, runs)]
    if lost and not missing:
        shards = lost[-1][1]
        missing = sorted({shard for shard, count in lost if count == shards})
    unfinished = max(0, sum(planned.values()) - cells_run)
    if missing or unfinished:
        return Coverage(broken if unfinished else None, shards, tuple(missing), unfinished)
    return Coverage(shards=shards, in_full=_in_full(runs))


def _largest_split(runs: Sequence[Run]) -> tuple[int, dict[int, int]]:
    """The number of shards and the cells of each. A later run of a few cells does not count."""
    splits: dict[int, dict[int, int]] = defaultdict(dict)
    for run in runs:
        shard, shards = run.shard
        splits[shards][shard] = max(run.cells, splits[shards].get(shard, 0))
    return max(
        splits.items(),
        key=lambda split: (sum(split[1].values()) / len(split[1]) * split[0], -split[0]),
        default=(1, {}),
    )


def _was_run_later(job: PlannedJob, runs: Sequence[Run]) -> bool:
    later = [run for run in runs if run.created > job.created]
    return any(run.shard == job.shard for run in later) or bool(_in_full(later))


def _in_full(runs: Sequence[Run]) -> dict[tuple[str, ...], datetime]:
    """For `Coverage.in_full`: the runs of every case that have all their shards."""
    read: dict[tuple[tuple[str, ...], int], dict[int, datetime]] = defaultdict(dict)
    for run in runs:
        if run.every_case and not run.broken:
            read[run.flows, run.shard[1]][run.shard[0]] = run.created
    whole = [(min(at.values()), flows) for (flows, shards), at in read.items() if len(at) == shards]
    return {flows: time for time, flows in sorted(whole)}
