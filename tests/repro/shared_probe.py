"""Reproduces many cells from one warm probe, which spares each the stack's imports."""

from contextlib import closing, contextmanager

from msgspec.structs import replace

from harness.history import History
from harness.project import Project
from harness.repro.bench import Bench
from harness.repro.reproduce import Reproduction
from harness.runner.engine import Engine
from harness.runner.selection import Selection
from harness.runner.worker import Worker


class ForkingWorker(Worker):
    def run(self, task, following=None):
        return super().run(replace(task, fresh=False), following)


@contextmanager
def reproductions(root, stack, paths=(), flows=(), only=None):
    """Gives a function from a cell to its Reproduction, and the list of all that was told."""
    project, told = Project.find(root), []
    with History.open(project.database) as history, closing(ForkingWorker()) as worker:
        engine = Engine(project, history, Selection(tuple(paths), tuple(flows), everything=True))
        (pin,) = engine.stacks.resolve(stack)
        batch = engine.batch(pin, only, rerun=True)
        with closing(batch.site):
            tasks = {planned.cell.name: (planned, task) for planned, task in batch.tasks()}

            def reproduction(case, flow):
                told.clear()
                planned, task = tasks[case, flow]
                outcome = batch.record(planned, worker.run(task)).outcome
                (scratch := root / "scratch").mkdir(exist_ok=True)
                bench = Bench(batch.site, planned, task, worker, scratch)
                return Reproduction(project, history, bench, outcome, pin, told.append)

            yield reproduction, told
