"""Runs selections on stacks. `harness run`, pytest, bisect and repro all go through here."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from harness.analysis import fingerprint
from harness.analysis.rows import Cell
from harness.analysis.verdicts import differ, is_machine_fault
from harness.errors import HarnessError, IncompleteError, UsageError
from harness.history import History
from harness.project import Project
from harness.runner.client.messages import Task, Transcript
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.selection import Selection
from harness.runner.execution.abilities import ability
from harness.runner.execution.batch import Batch, Order
from harness.runner.execution.live_stack import LiveStack, SharedProbe, default_workers
from harness.runner.execution.progress import Progress, showing
from harness.runner.execution.recordings import Recordings
from harness.runner.execution.saved_programs import SavedPrograms
from harness.runner.results import CutShort, FlowAbility, Result, StackResult
from harness.runner.spread.running import run_tasks
from harness.runner.variations import Variations
from harness.stacks import Pin, Stacks, Unresolvable

# None stands for all that are selected.
Cells = Collection[Cell] | None
_BatchTask = tuple[Batch, CellPlan, Task]

# A coin toss survives one fresh run on each side of a boundary one time in four. Forks are cheap
# while the probe is warm, so a quick failure has to repeat itself before it steers a search.
_REPEATS = 4
_SECONDS_FOR_REPEATS = 6


class Engine:
    """Gives the results of a selection's cells on any stack, and stores all that it runs.

    It may be getting a stack ready in the background, so close it.
    """

    def __init__(
        self,
        project: Project,
        history: History,
        selection: Selection,
        *,
        workers: int | None = None,
        timeout: float | None = None,
        measure: bool = False,
        show_progress: bool = False,
    ) -> None:
        self.project = project
        self.history = history
        self.stacks = Stacks(project)
        self.catalog = Catalog(project, selection)
        # Whether the selection had a cell on any stack so far, in any shard.
        self.matched = False
        self._workers = default_workers() if workers is None else max(workers, 1)
        self._timeout = timeout
        self._show_progress = show_progress
        self._saved = SavedPrograms(everything=measure)
        self._recordings = Recordings(
            self.stacks, lambda pin, cell: self._run_unseen(pin, _order([cell], is_experiment=True))
        )
        self._ahead: Batch | None = None
        self._kept: dict[Pin, LiveStack] = {}
        # A carrier's name and a package -> the probe that the stacks at its commits share.
        self._shared: dict[tuple[str, str], SharedProbe] = {}

    def compare_among(self, pins: Sequence[Pin], baseline: Pin | None = None) -> None:
        """A shipped file's results are then held to the baseline's, or else to the oldest one's."""
        self._recordings.pins, self._recordings.baseline = pins, baseline

    def cells(self, pin: Pin) -> list[Cell]:
        with self.batch(pin, Order()) as batch:
            batch.plan()
        return [*batch.result.results, *(cell.name for cell in batch.pending)]

    def known(self, pin: Pin, only: Cells = None) -> StackResult:
        """The cells that history answers. Installs and runs nothing."""
        batch = self._new_batch(pin, _order(only))
        batch.plan(install=False)
        return batch.result

    def run(
        self,
        pin: Pin,
        only: Cells = None,
        *,
        rerun: bool = False,
        repeat_failures: bool = False,
        following: Iterable[tuple[Pin, Cells]] = (),
    ) -> StackResult:
        """Run what is not known, and meanwhile get ready the next of `following` that differs.

        With `repeat_failures`, the quickest cell of each failure runs a few more times.
        """
        with self.batch(pin, _order(only, rerun=rerun)) as batch, self._showing([batch]) as shown:
            # Nothing else may run while programs are timed.
            if batch.prepare_in_background() and not batch.result.measured:
                self._get_ready(((p, _order(c, rerun=rerun)) for p, c in following), batch)
            jobs = [(batch, *job) for job in batch.tasks()]
            try:
                self._execute(jobs, self._workers, shown)
            except (IncompleteError, OSError) as error:
                raise CutShort(str(error), batch.result) from error
            if repeat_failures:
                # One worker, since the other cores are getting the next stack ready.
                self._execute(list(_repeats(jobs)), 1, Progress("", visible=False))
        return batch.result

    def confirm(self, doubted: Mapping[Pin, Mapping[Cell, Result]]) -> dict[Pin, StackResult]:
        """The cells' results once fresh processes have spoken, with the stacks side by side.

        Each runs once. Where that is news, a second run tells a misleading fork from a flake.
        """
        runs = self._run_fresh(doubted)
        again = {
            pin: [cell for cell, now in run.results.items() if _is_news(doubted[pin][cell], now)]
            for pin, run in runs.items()
        }
        for pin, run in self._run_fresh(again).items():
            runs[pin] = replace(run, results=runs[pin].results | run.results)
        return runs

    def experiment(
        self,
        pin: Pin,
        only: Collection[Cell],
        held: Mapping[str, str] | None = None,
        transplant: tuple[str, str] | None = None,
    ) -> StackResult:
        """Run the cells in an altered form, which `Order` describes. Nothing is stored."""
        order = _order(only, is_experiment=True, held=held or {}, transplant=transplant)
        return self._run_unseen(pin, order)

    def programs(self, pin: Pin, cells: Collection[Cell]) -> dict[Cell, Path]:
        """The files of those that pass. What this engine has not yet made is made now."""
        stack = self.stacks.identify(pin)
        files = {cell: self._saved.path(stack, cell) for cell in cells}
        if lacking := [cell for cell, file in files.items() if not file.exists()]:
            self._run_unseen(pin, _order(lacking, is_experiment=True, saves_programs=True))
        return {cell: file for cell, file in files.items() if file.exists()}

    def abilities(self, pin: Pin) -> list[FlowAbility]:
        """Of the built-in flows, and those that the selected files could name."""
        with closing(LiveStack(self.project, self.stacks, pin, self._timeout)) as live:
            return [ability(flow, live) for flow in self.catalog.every_flow()]

    @contextmanager
    def cold_probe(self, pin: Pin) -> Iterator[str]:
        """The scratch folder of a probe that has imported nothing."""
        with closing(LiveStack(self.project, self.stacks, pin, self._timeout)) as live:
            yield live.start(warm=None)

    def for_project(self, project: Project, history: History, selection: Selection) -> "Engine":
        """One for other cases, with these same stacks and limits."""
        options: dict[str, Any] = {"workers": self._workers, "timeout": self._timeout}
        other = Engine(project, history, selection, show_progress=self._show_progress, **options)
        other.stacks, other._saved = self.stacks, SavedPrograms(self._saved.everything)
        other.compare_among(self._recordings.pins, self._recordings.baseline)
        return other

    def for_cases(self, selection: Selection) -> "Engine":
        """One for other cases of this project, which shares the probes that this one keeps."""
        other = self.for_project(self.project, self.history, selection)
        other._kept = self._kept
        return other

    @contextmanager
    def keeping(self, pin: Pin) -> Iterator[None]:
        """All calls on this stack share one probe meanwhile, which then warms up only once."""
        self._kept[pin] = self._live(pin)
        try:
            yield
        finally:
            self._kept.pop(pin).close()

    @contextmanager
    def sharing(self, carriers: Iterable[Pin], package: str) -> Iterator[None]:
        """Meanwhile, the stacks at the package's commits import torch once for each carrier."""
        for pin in carriers:
            self._shared[pin.name, package] = SharedProbe(self.project, self.stacks, pin, package)
        try:
            yield
        finally:
            self.close()
            while self._shared:
                self._shared.popitem()[1].close()

    @contextmanager
    def variations(self, pin: Pin, cell: Cell) -> Iterator[Variations]:
        with self.batch(pin, _order([cell], is_experiment=True)) as batch:
            ((plan, task),) = batch.tasks()
            yield Variations(batch.live, plan, task)

    @contextmanager
    def batch(self, pin: Pin, order: Order) -> Iterator[Batch]:
        """For the pytest plugin, whose own session runs the tasks."""
        if self._ahead and self._ahead.live.pin == pin:
            batch, self._ahead = self._ahead, None
            if batch.order != order:
                batch = self._new_batch(pin, order, batch.live)
        else:
            batch = self._new_batch(pin, order)
        try:
            yield batch
        finally:
            self.matched |= bool(batch.matched)
            if pin not in self._kept:
                batch.live.close()

    def nothing_matched(self) -> UsageError:
        files = self.catalog.files
        bare = files and all(file.is_literal and not file.declarations for file in files)
        hint = f": no function in {files[0].path.name} is marked with @case" if bare else ""
        return UsageError(f"no cell matches {self.catalog.selection.describe()}{hint}")

    def close(self) -> None:
        if self._ahead:
            self._ahead.live.close()
            self._ahead = None

    def _live(self, pin: Pin) -> LiveStack:
        if pin in self._kept:
            return self._kept[pin]
        at = pin.at_commit
        shared = self._shared.get((at.base, at.package)) if at else None
        return LiveStack(self.project, self.stacks, pin, self._timeout, shared)

    def _new_batch(self, pin: Pin, order: Order, live: LiveStack | None = None) -> Batch:
        live = live or self._live(pin)
        return Batch(self.catalog, self.history, live, order, self._saved, self._recordings)

    def _get_ready(self, following: Iterable[tuple[Pin, Order]], current: Batch) -> None:
        contents = current.live.stack.content_key
        # A stack's faults are reported if its turn comes.
        with suppress(HarnessError):
            for pin, order in following:
                if self._ahead and self._ahead.live.pin == pin:
                    return
                batch = self._new_batch(pin, order)
                # A nightly with equal contents will reuse the outcomes that are about to be made.
                if contents is None or contents != batch.live.stack.content_key:
                    self.close()
                    self._ahead = batch
                    batch.prepare_in_background()
                    return

    def _run_unseen(self, pin: Pin, order: Order) -> StackResult:
        with self.batch(pin, order) as batch:
            jobs = [(batch, *job) for job in batch.tasks()]
            self._execute(jobs, self._workers, Progress("", visible=False))
        return batch.result

    def _run_fresh(self, wanted: Mapping[Pin, Collection[Cell]]) -> dict[Pin, StackResult]:
        batches, jobs = {}, list[_BatchTask]()
        with ExitStack() as held:
            for pin in filter(wanted.get, wanted):
                batch = held.enter_context(self.batch(pin, _order(wanted[pin], fresh=True)))
                batches[pin] = batch
                try:
                    jobs += [(batch, *job) for job in batch.tasks()]
                except (IncompleteError, Unresolvable) as error:
                    batch.result = StackResult(batch.live.stack, unavailable=error)
            with self._showing(list(batches.values()), ", in fresh processes") as shown:
                self._execute(jobs, self._workers, shown)
        return {pin: batch.result for pin, batch in batches.items()}

    def _execute(self, jobs: Sequence[_BatchTask], workers: int, shown: Progress) -> None:
        """The one place where the engine runs cells."""
        if not jobs:
            return
        batches = {batch for batch, _, _ in jobs}
        shown.expect(len(jobs), sum(r.cached for b in batches for r in b.result.results.values()))

        def record(index: int, transcript: Transcript) -> None:
            batch, cell, _ = jobs[index]
            shown.add(*batch.record([(cell, transcript)]))

        def interrupt() -> None:
            for batch in batches:
                batch.live.close()

        run_tasks([task for _, _, task in jobs], workers, record, interrupt)

    @contextmanager
    def _showing(self, batches: Sequence[Batch], how: str = "") -> Iterator[Progress]:
        names = ", ".join(batch.live.stack.name for batch in batches)
        with showing(names + how, self._show_progress and bool(batches)) as shown:
            yield shown


def _order(only: Cells, **how: Any) -> Order:
    return Order(None if only is None else frozenset(only), **how)


def _is_news(earlier: Result, now: Result) -> bool:
    """Whether a fresh process's result needs a second one."""
    had_two = earlier.outcome.fresh and not (earlier.cached or earlier.flaky)
    if had_two or is_machine_fault(now.outcome):
        return False
    return earlier.flaky or not now.confirmed or differ(earlier.outcome, now.outcome)


def _repeats(jobs: Sequence[_BatchTask]) -> Iterator[_BatchTask]:
    repeated: set[str | None] = set()
    seconds_left: float = _SECONDS_FOR_REPEATS
    results = [(job[0].result.results[job[1].name], job) for job in jobs]
    for first, (batch, cell, task) in sorted(results, key=lambda pair: pair[0].seconds):
        cause = fingerprint(first.outcome)
        if first.outcome.status.is_failure and not first.cached and cause not in repeated:
            repeated.add(cause)
            for _ in range(_REPEATS):
                if (seconds_left := seconds_left - first.seconds) < 0:
                    return
                yield batch, cell, msgspec.structs.replace(task, shares_steps=False)
