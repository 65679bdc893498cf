"""The stacks that the nightly job was meant to run, whether or not it did."""

from collections import defaultdict

from harness.analysis.rows import StoredHistory
from harness.records import Lane, PlannedJob, Stack

DATED_LANES = (Lane.NIGHTLY, Lane.NIGHTLY_EXECUTORCH)


class Schedule:
    """A history's stacks in lane order, with a stand-in for each that left no record."""

    def __init__(self, source: StoredHistory) -> None:
        self.stacks = source.stacks()
        self._jobs: dict[tuple[str, str], list[PlannedJob]] = defaultdict(list)
        jobs, used = source.jobs(), source.last_used()
        stored = {(stack.name, stack.platform) for stack in self.stacks}
        for job in jobs:
            stack = job.stack
            if stack.name == stack.lane:
                # It stands for a whole lane, and only until that is planned or run again.
                times = [used[s.key] for s in self.stacks if _peers(s, stack) and s.key in used]
                if max([jobs[-1].created, *times]) > job.created:
                    continue
            self._jobs[stack.name, stack.platform].append(job)
            if (job.lost or job.unpinned) and (stack.name, stack.platform) not in stored:
                stored.add((stack.name, stack.platform))
                self.stacks.insert(self._place(job), stack)

    def jobs(self, stack: Stack) -> list[PlannedJob]:
        return self._jobs.get((stack.name, stack.platform), [])

    def _place(self, job: PlannedJob) -> int:
        new = job.stack
        for index, other in enumerate(self.stacks):
            later = other.day > new.day if new.lane in DATED_LANES else other.order > new.order
            if later and _peers(other, new) and new.name != new.lane:
                return index
        return len(self.stacks)


def _peers(one: Stack, other: Stack) -> bool:
    return (one.lane, one.platform) == (other.lane, other.platform)
