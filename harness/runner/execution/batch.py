"""The selected cells of one stack: which are known, and a task for each of the rest."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from harness.analysis import settle
from harness.analysis.old_files import KEEP
from harness.analysis.rows import Cell
from harness.analysis.verdicts import differ
from harness.history import History
from harness.records import MEASURED, Outcome, Run, Status
from harness.runner.client.messages import Fault, Step, Task, Transcript
from harness.runner.collect import catalog
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.flows import PTE, FlowInfo
from harness.runner.collect.listing import Lister
from harness.runner.execution.live_stack import LiveStack, NotInstalled
from harness.runner.execution.old_files import OldFiles
from harness.runner.execution.outcomes import outcome_of
from harness.runner.execution.planning import flows_by_layer, with_requirements
from harness.runner.execution.recordings import Recordings
from harness.runner.execution.reuse import StoredOutcomes, is_built_first, reuse_key
from harness.runner.execution.saved_programs import SavedPrograms
from harness.runner.results import Result, StackResult
from harness.stacks import BrokenStack, Unresolvable


@dataclass(frozen=True)
class Order:
    """Which of the selected cells to run, and how."""

    only: frozenset[Cell] | None = None
    rerun: bool = False
    # Each cell in a process of its own.
    fresh: bool = False
    # An experiment is not the cell as it was written, so history neither answers nor keeps it.
    is_experiment: bool = False
    # Package -> the version that the cases' requirements are held at.
    held: Mapping[str, str] = field(default_factory=dict)
    # "save" or "take", and the folder through which the cases' inputs and weights are carried.
    transplant: tuple[str, str] | None = None
    # Whether every cell leaves its program for measuring, and not only those that ask to.
    saves_programs: bool = False


class Batch:
    """Plans an order on one stack, hands out its tasks, and records what they give."""

    def __init__(
        self,
        cases: catalog.Catalog,
        history: History,
        live: LiveStack,
        order: Order,
        saved: SavedPrograms,
        recordings: Recordings,
    ) -> None:
        self._cases = cases
        self._history = history
        self._saved = saved
        self._recordings = recordings
        self.live = live
        self.order = order
        self.result = StackResult(live.stack)
        self.pending: list[CellPlan] = []
        # How many cells the selection has on this stack, over all shards.
        self.matched = 0
        self._is_planned = False
        self._stored: StoredOutcomes
        self._old_files = OldFiles(live.project.results / "programs", live.stack, live.stacks)

    def plan(self, install: bool = True) -> bool:
        """Sort the cells into known and pending. False if that takes an install that is barred."""
        if self._is_planned:
            return True
        try:
            cells = [with_requirements(c, self.live, self.order.held) for c in self._cells(install)]
        except NotInstalled:
            return False
        self.pending, self.result.results = [], {}
        self.result.measured = [cell.name for cell in cells if self._saved.wants(cell)]
        self.result.budgets = {cell.name: cell.declaration.budget for cell in cells}
        self._stored = StoredOutcomes(self._history, self.live.stack)
        for cell in cells:
            at_once = self._may_reuse(cell) and (cell.foregone or not is_built_first(cell))
            known = self._stored.result(cell, reuse_key(cell)) if at_once else None
            if known and not self._lacks_program(cell, known.outcome.status):
                self.result.results[cell.name] = known
            else:
                self.pending.append(cell)
        self._store([])
        # The stack before this one may yet keep programs, which then need cells here.
        self._is_planned = not any(KEEP in cell.tags for cell in cells)
        return True

    def prepare_in_background(self) -> bool:
        """False if there is nothing to run."""
        if not self.plan(install=False):
            flows = self._cases.likely_flows()
        elif not (flows := [cell.flow for cell in self.pending if not cell.foregone]):
            return False
        self.live.start_in_background(self._warm(flows))
        return True

    def tasks(self) -> list[tuple[CellPlan, Task]]:
        """Get the stack ready, record what follows without running, and give the rest."""
        self.plan()
        running = [cell for cell in self.pending if not cell.foregone]
        try:
            if running:
                self.live.start(self._warm(cell.flow for cell in running))
        except BrokenStack as broken:
            self._record_broken(broken)
            return []
        self._record_run()
        self.record([(cell, cell.foregone) for cell in self.pending if cell.foregone])
        if not self.order.fresh:
            for layer, flows in flows_by_layer(running, self.live).items():
                self.live.warm_up_with(layer, flows)
        ordered = catalog.longest_first(running, self._durations) if running else []
        jobs = [(cell, self._task(cell)) for cell in ordered]
        # A worker that turns to another probe gives up the processes that it had kept.
        probes = list(dict.fromkeys(task.probe for _, task in jobs))
        return sorted(jobs, key=lambda job: probes.index(job[1].probe))

    def record(self, finished: Sequence[tuple[CellPlan, Transcript]]) -> list[Result]:
        """In one transaction, since each waits for the disk."""
        outcomes = []
        for cell, transcript in finished:
            key = reuse_key(cell, transcript)
            known = self._stored.result(cell, key) if transcript.value == "known" else None
            if known is None:
                outcomes.append(self._outcome(cell, transcript))
            result = known or self._settle(cell, key, outcomes[-1])
            loaded = transcript.facts.get("loaded", {})
            self.result.results[cell.name] = replace(result, loaded=loaded)
        self._store(outcomes)
        return [self.result.results[cell.name] for cell, _ in finished]

    def _settle(self, cell: CellPlan, key: str, outcome: Outcome) -> Result:
        # A script or an environment of the user's may have changed in any way since last time.
        runs = [
            run
            for run in ([] if self.order.is_experiment else self._stored.earlier(cell, key))
            if self._can_be_reused(cell) or run.created > self._cases.read_at
        ]
        why = self._stored.why_not(cell, key) if self._may_reuse(cell) else ""
        self._stored.add(outcome)
        verdict = settle([*runs, outcome])
        return Result.of(verdict, cell.file.path, newest=outcome, repeated_because=why)

    def _store(self, outcomes: list[Outcome]) -> None:
        outcomes, self._stored.copies = [*outcomes, *self._stored.copies], []
        if outcomes and not self.order.is_experiment:
            self._history.add(*outcomes)

    def _cells(self, install: bool) -> list[CellPlan]:
        def perform(file: CaseFile, step: Step) -> Transcript:
            if not install:
                raise NotInstalled
            return self._survey(file, step)

        only, shard = self.order.only, self._cases.selection.shard
        cache = None if self.live.pin.external else self.live.project.cache / "listings"
        anew = self.order.rerun and only is None
        cells = self._cases.cells(Lister(self.live.stack, cache, anew, perform).list)
        self.matched = len(cells)
        if shard != (1, 1) and only is None:
            cells = catalog.of_shard(cells, shard, self._durations)
        return [c for c in self._old_files.with_replays(cells) if only is None or c.name in only]

    def _survey(self, file: CaseFile, step: Step) -> Transcript:
        """Import or run a file, to list its cases. If that fails, its cells will say why."""
        live = self.live
        try:
            live.start(self._warm(self._cases.likely_flows()))
            layer = live.layer(file.dependencies_on(live.stack), file.path.parent)
            return live.perform(live.task(step, layer, fresh=self.order.fresh))
        except (BrokenStack, Unresolvable) as error:
            return Transcript(fault=Fault(kind=type(error).__name__, message=str(error)))

    def _task(self, cell: CellPlan) -> Task:
        keep_as = None if self.order.is_experiment else self._old_files.to_keep(cell)
        graphs = self._stored.graphs(cell) if self._may_reuse(cell) and not keep_as else []
        earlier = self._stored.earlier(cell, reuse_key(cell))
        timed_out = bool(earlier) and earlier[-1].status is Status.TIMEOUT
        own_run = cell.flow.ref is None
        is_altered = self.order.held or self.order.transplant
        saves = self.order.saves_programs or (self._saved.wants(cell) and not is_altered)
        save_as = str(self._saved.path(self.live.stack, cell.name)) if saves else None
        load = cell.load
        if cell.flow == PTE:
            compared = self._recordings.arguments(self.live.pin, cell.name)
            load = Step(load.name, load.arguments | compared | {"save_as": save_as})
        return self.live.task(
            load,
            cell.layer,
            cell.declaration.timeout,
            # A cell that ran out of time gets no more of it for being confirmed.
            with_grace=not (own_run or timed_out),
            flow=cell.flow.ref,
            case=cell.case,
            env=cell.declaration.env,
            fresh=self.order.fresh or own_run,
            transplant=self.order.transplant,
            save_as=save_as,
            keep_as=keep_as and str(keep_as),
            known_graphs=graphs if is_built_first(cell) else None,
        )

    @cached_property
    def _durations(self) -> catalog.Durations:
        """As they were when the first shard began, so that one's outcomes move no other's cases."""
        count = self._cases.selection.shard[1]
        runs = self._history.runs(self.live.stack) if count > 1 else []
        starts = [run.created for run in runs if run.shard[1] == count]
        return self._history.durations(before=min([self._cases.read_at, *starts]))

    def _outcome(self, cell: CellPlan, transcript: Transcript) -> Outcome:
        unedited_since = self._cases.read_at if self._can_be_reused(cell) else None
        outcome = outcome_of(cell, transcript, self.live, unedited_since)
        # What a control run or a measurement found holds for each later run that gives the same.
        for run in self._stored.earlier(cell, reuse_key(cell, transcript))[-1:]:
            if run.reuse_key and run.reuse_key == outcome.reuse_key and not differ(run, outcome):
                figures = {name: getattr(run.metrics, name) for name in MEASURED}
                metrics = msgspec.structs.replace(outcome.metrics, **figures)
                return msgspec.structs.replace(outcome, brought_by=run.brought_by, metrics=metrics)
        return outcome

    def _record_broken(self, broken: BrokenStack) -> None:
        self.result.broken = broken.failure
        self._record_run()
        fault = Fault(kind=broken.failure.kind, message=broken.failure.message, machine_fault=True)
        for cell in self.pending:
            outcome = self._outcome(cell, Transcript(fault=fault))
            self.result.results[cell.name] = Result(outcome, file=cell.file.path)

    def _record_run(self) -> None:
        self.result.stack = self.live.stack
        if self.result.broken or (self.order.only is None and self.matched):
            self._history.add_run(
                Run(
                    id=uuid.uuid4().hex,
                    created=self._cases.read_at,
                    stack=self.live.stack,
                    shard=self._cases.selection.shard,
                    cells=len(self.pending) + len(self.result.results),
                    broken=self.result.broken,
                    every_case=self._cases.has_every_case and self.order.only is None,
                    flows=self._cases.selection.flows,
                )
            )

    def _can_be_reused(self, cell: CellPlan) -> bool:
        # What a shipped file is compared with depends on the command's other stacks.
        return not self.live.pin.external and cell.file.kind != "script" and cell.flow != PTE

    def _may_reuse(self, cell: CellPlan) -> bool:
        anew = self.order.rerun or self.order.fresh or self.order.is_experiment
        return self._can_be_reused(cell) and not anew

    def _lacks_program(self, cell: CellPlan, status: Status) -> bool:
        return status is Status.PASSED and self._old_files.to_keep(cell) is not None

    def _warm(self, flows: Iterable[FlowInfo]) -> list[FlowInfo] | None:
        # The others start from a new interpreter.
        recipes = [flow for flow in flows if flow.ref]
        return None if self.order.fresh or not recipes else [f for f in recipes if not f.requires]
