"""Runs selections on stacks. `harness run`, pytest and bisect all go through here."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress

import psutil

from harness.errors import IncompleteError, UsageError
from harness.history import History
from harness.project import Project
from harness.redaction import redact
from harness.runner.batch import Batch, Setup
from harness.runner.catalog import Catalog
from harness.runner.progress import Progress
from harness.runner.results import StackResult
from harness.runner.selection import Selection
from harness.runner.site import default_workers
from harness.stacks import Pin, Stacks, Unresolvable

Cells = Iterable[tuple[str, str]]


class Engine:
    def __init__(
        self,
        project: Project,
        history: History,
        selection: Selection,
        *,
        workers: int | None = None,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.project = project
        self.history = history
        self.stacks = Stacks(project)
        self.catalog = Catalog(project, selection)
        self._workers = default_workers() if workers is None else max(workers, 1)
        self._progress = progress or Progress()
        chosen = project.settings.memory_limit_gb
        # Not divided among the workers: a verdict should not depend on how many there are.
        memory_limit = int(chosen * 1e9 if chosen else psutil.virtual_memory().total / 2)
        self._setup = Setup(project, history, self.stacks, timeout, memory_limit)

    def batch(
        self, pin: Pin, only: Cells | None = None, rerun: bool = False, fresh: bool = False
    ) -> Batch:
        return Batch(self._setup, self.catalog, pin, only=only, rerun=rerun, fresh=fresh)

    def cells(self, pin: Pin) -> list[tuple[str, str]]:
        batch = self.batch(pin)
        with closing(batch.site):
            batch.plan()
        return [*batch.result.results, *(planned.cell.name for planned in batch.pending)]

    def known(self, pin: Pin, only: Cells | None = None) -> StackResult:
        """The cells that history answers. Installs and runs nothing."""
        batch = self.batch(pin, only)
        batch.plan(install=False)
        return batch.result

    def run(
        self, pin: Pin, only: Cells | None = None, *, rerun: bool = False, fresh: bool = False
    ) -> StackResult:
        """Run what is not known. With `fresh`, run all of it, each cell in a process of its own."""
        return self.finish(self.batch(pin, only, rerun, fresh))

    def finish(self, batch: Batch) -> StackResult:
        with closing(batch.site), self._progress.stack(batch.site.stack.name, batch.fresh) as shown:
            tasks = batch.tasks()
            if tasks:
                # Imported late: a run with nothing new does without pytest.
                from harness.runner.dispatch import run_tasks

                known = sum(result.cached for result in batch.result.results.values())
                shown.expect(len(tasks), known)
                run_tasks(batch, tasks, self._workers, shown.add)
        return batch.result

    def sweep(
        self, pins: Sequence[Pin], rerun: bool, incomplete: dict[str, str]
    ) -> Iterator[tuple[Pin, StackResult]]:
        """One stack after another, getting the next one ready meanwhile.

        A stack that cannot be had goes into `incomplete` with the reason, and the rest still run.
        """
        batches: dict[Pin, Batch] = {}
        matched = False

        def batch_for(pin: Pin) -> Batch:
            if pin not in batches:
                batches[pin] = self.batch(pin, rerun=rerun)
            return batches[pin]

        try:
            for index, pin in enumerate(pins):
                try:
                    batch = batch_for(pin)
                    batch.prepare_in_background()
                    _prepare_next(batch, map(batch_for, pins[index + 1 :]))
                    result = self.finish(batches.pop(pin))
                except (IncompleteError, Unresolvable) as error:
                    if len(pins) == 1 and isinstance(error, Unresolvable):
                        raise
                    incomplete[pin.name] = redact(str(error))
                    continue
                matched |= bool(batch.matched)
                yield pin, result
        finally:
            for batch in batches.values():
                batch.site.close()
        if not matched and not incomplete:
            raise self.nothing_matched()

    def warn(self, message: str) -> None:
        print(f"warning: {redact(message)}", file=sys.stderr)

    def nothing_matched(self) -> UsageError:
        files = self.catalog.files
        bare = files and all(file.is_literal and not file.declarations for file in files)
        hint = f": no function in {files[0].path.name} is marked with @case" if bare else ""
        return UsageError(f"no cell matches {self.catalog.selection.describe()}{hint}")


def _prepare_next(current: Batch, later: Iterable[Batch]) -> None:
    # A stack's faults are reported when its turn comes.
    with suppress(IncompleteError, Unresolvable):
        for batch in later:
            if not batch.is_twin_of(current):
                batch.prepare_in_background()
                return
