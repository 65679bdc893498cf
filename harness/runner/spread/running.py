"""Runs tasks: here if one worker will do, or else under xdist."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import zip_longest

from harness.runner.client.messages import Task, Transcript
from harness.runner.client.worker import Worker


def run_tasks(
    tasks: Sequence[Task],
    workers: int,
    listener: Callable[[int, Transcript], None],
    interrupt: Callable[[], None],
) -> None:
    """`listener` hears each task's index and transcript. `interrupt` must end the probes."""
    cases = [f"alone{i}" if task.fresh else task.case for i, task in enumerate(tasks)]
    if (workers := min(workers, len(set(cases)))) > 1:
        # Imported late, since pytest takes a third of a second to start.
        from harness.runner.spread.dispatch import run_under_xdist

        run_under_xdist(tasks, cases, workers, listener, interrupt)
        return
    with closing(Worker()) as worker:
        try:
            for index, (task, following) in enumerate(zip_longest(tasks, tasks[1:])):
                listener(index, worker.run(task, following))
        except KeyboardInterrupt:
            interrupt()
            raise
