"""The ways in which a bisect runs cells, on top of the engine."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue

from harness.analysis import fingerprint
from harness.analysis.rows import Cell
from harness.errors import HarnessError
from harness.runner.batch import Batch
from harness.runner.engine import Engine
from harness.runner.planning import Planned
from harness.runner.progress import Progress
from harness.runner.results import Result, StackResult, differ
from harness.runner.site import default_workers
from harness.runner.tasks import Report, Task
from harness.runner.worker import Worker
from harness.stacks import Pin

# None stands for all that are selected.
Cells = Collection[Cell] | None
Probe = tuple[Pin, Cells]

# A coin toss survives one fresh run on each side of a boundary one time in four. Forks are cheap
# while the probe is warm, so a quick failure has to repeat itself before it steers the search.
_REPEATS = 4
_SECONDS_FOR_REPEATS = 6


class Bench:
    def __init__(self, engine: Engine, workers: int | None, progress: Progress) -> None:
        self.stacks = engine.stacks
        self.history = engine.history
        self._engine = engine
        self._workers = default_workers() if workers is None else max(workers, 1)
        self._progress = progress
        self._ahead: dict[Pin, Batch] = {}

    def known(self, pin: Pin, cells: Cells) -> StackResult:
        return self._engine.known(pin, cells)

    def run(self, pin: Pin, cells: Cells, following: Probe | None = None) -> StackResult:
        """Run what history lacks, and meanwhile get `following` ready."""
        batch = self._engine.batch(pin, cells)
        if ahead := self._ahead.pop(pin, None):
            batch.site = ahead.site
        self.close()
        with closing(batch.site), self._progress.stack(pin.name, fresh=False) as shown:
            if batch.prepare_in_background() and following:
                self._prepare(*following, batch)
            if tasks := batch.tasks():
                # Imported late: a bisect that history answers does without pytest.
                from harness.runner.dispatch import run_tasks

                shown.expect(len(tasks), known=len(batch.result.results))
                run_tasks(batch, tasks, self._workers, shown.add)
                self._repeat_failures(batch, tasks)
        return batch.result

    def run_fresh(self, wanted: Mapping[Pin, Collection[Cell]]) -> dict[Pin, StackResult]:
        """Each cell in a process of its own, and the stacks side by side."""
        self.close()
        batches = {pin: self._engine.batch(pin, cells, fresh=True) for pin, cells in wanted.items()}
        jobs = ((batch, *job) for batch in batches.values() for job in batch.tasks())
        self._side_by_side(jobs, batches.values())
        return {pin: batch.result for pin, batch in batches.items()}

    def close(self) -> None:
        while self._ahead:
            self._ahead.popitem()[1].site.close()

    def _prepare(self, pin: Pin, cells: Cells, current: Batch) -> None:
        # Its faults are reported if its turn comes.
        with suppress(HarnessError):
            if not (batch := self._engine.batch(pin, cells)).is_twin_of(current):
                self._ahead[pin] = batch
                batch.prepare_in_background()

    def _repeat_failures(self, batch: Batch, tasks: Sequence[tuple[Planned, Task]]) -> None:
        results = dict(batch.result.results)
        jobs = [(batch, *job) for job in _repeats(tasks, results)]
        for again in (result.outcome for result in self._side_by_side(jobs, [batch])):
            first = results[again.cell]
            says_something = again.status.is_success or again.status.is_failure
            if says_something and differ(first.outcome, again):
                results[again.cell] = dataclasses.replace(first, flaky=True)
        batch.result.results = results

    def _side_by_side(
        self, jobs: Iterable[tuple[Batch, Planned, Task]], batches: Iterable[Batch]
    ) -> list[Result]:
        """Run and record the jobs, and close the batches' sites."""
        idle: SimpleQueue[Worker] = SimpleQueue()

        def perform(task: Task) -> Report:
            worker = idle.get()
            try:
                return worker.run(task)
            finally:
                idle.put(worker)

        # The sites close first, which ends the threads' waiting if the user interrupts.
        with ExitStack() as held:
            for _ in range(self._workers):
                idle.put(held.enter_context(closing(Worker(sharing=False))))
            pool = held.enter_context(ThreadPoolExecutor(self._workers))
            for batch in batches:
                held.callback(batch.site.close)
            running = [(batch, p, pool.submit(perform, task)) for batch, p, task in jobs]
            return [batch.record(planned, report.result()) for batch, planned, report in running]


def _repeats(
    tasks: Sequence[tuple[Planned, Task]], results: Mapping[Cell, Result]
) -> Iterator[tuple[Planned, Task]]:
    """The quickest cell of each failure, several times."""
    repeated: set[str | None] = set()
    seconds_left: float = _SECONDS_FOR_REPEATS
    for planned, task in sorted(tasks, key=lambda pair: duration(results[pair[0].cell.name])):
        first = results[planned.cell.name]
        if first.outcome.status.is_failure and fingerprint(first.outcome) not in repeated:
            repeated.add(fingerprint(first.outcome))
            for _ in range(_REPEATS):
                if (seconds_left := seconds_left - duration(first)) < 0:
                    return
                yield planned, task


def duration(result: Result) -> float:
    return sum(result.outcome.metrics.seconds.values())
