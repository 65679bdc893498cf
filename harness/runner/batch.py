"""The selected cells of one stack: which are known, and a task for each of the rest."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.analysis import settle
from harness.analysis.old_files import KEEP
from harness.history import History
from harness.project import Project
from harness.records import Outcome, Run, Status
from harness.runner import catalog
from harness.runner.casefile import CaseFile
from harness.runner.cell import Cell
from harness.runner.flows import FlowInfo, builtin_flows
from harness.runner.known import Known
from harness.runner.listing import Lister
from harness.runner.old_files import OldFiles
from harness.runner.outcomes import Context, outcome_of
from harness.runner.planning import Planned, plan_cell
from harness.runner.results import Result, StackResult, differ
from harness.runner.site import NotInstalled, Site
from harness.runner.tasks import Fault, FlowRef, Report, Step, Task
from harness.runner.worker import Worker
from harness.stacks import BrokenStack, Pin, Stacks, Unresolvable

# Seconds for the lazy imports that a warm process has behind it, and a fresh one has not.
_FRESH_GRACE = 30


@dataclass(frozen=True)
class Setup:
    """What all the batches of a command share."""

    project: Project
    history: History
    stacks: Stacks
    # From the command line, where it overrules a case's own.
    timeout: float | None
    memory_limit: int


class Batch:
    def __init__(
        self,
        setup: Setup,
        cases: catalog.Catalog,
        pin: Pin,
        *,
        only: Iterable[tuple[str, str]] | None = None,
        rerun: bool = False,
        fresh: bool = False,
    ) -> None:
        self._setup = setup
        self._cases = cases
        self._pin = pin
        self._only = None if only is None else frozenset(only)
        self._rerun = rerun or fresh
        self.fresh = fresh
        self.site = Site(setup.project, setup.stacks, pin)
        self.result = StackResult(self.site.stack)
        self.pending: list[Planned] = []
        # How many cells the selection has on this stack, over all shards.
        self.matched = 0
        self._is_planned = False
        self._known: Known
        self._old_files = OldFiles(
            setup.project.results / "programs", self.site.stack, self._releases
        )

    def plan(self, install: bool = True) -> bool:
        """Sort the cells into known and pending. False if that takes an install that is barred."""
        if self._is_planned:
            return True
        try:
            cells = self._cells(install)
        except NotInstalled:
            return False
        self.pending, self.result.results = [], {}
        self._known = Known(self._setup.history, self.site.stack)
        for planned in (plan_cell(cell, self.site) for cell in cells):
            cell = planned.cell
            reusable = not self._rerun and self._can_reuse(cell)
            known = self._known.result(cell, planned.reuse_key) if reusable else None
            # A program that should have been kept, and is not there, has to be made again.
            if known and not (
                known.outcome.status is Status.PASSED and self._old_files.to_keep(cell)
            ):
                self.result.results[cell.name] = known
            else:
                self.pending.append(planned)
        if self._known.copies:
            self._setup.history.add(*self._known.copies)
        # The stack before this one may yet keep programs, which then need cells here.
        self._is_planned = not any(KEEP in cell.tags for cell in cells)
        return True

    def prepare_in_background(self) -> bool:
        """False if there is nothing to run."""
        if not self.plan(install=False):
            flows = self._cases.likely_flows()
        elif not (flows := [planned.cell.flow for planned in self.pending if not planned.foregone]):
            return False
        self.site.start_in_background(self._warm(flows))
        return True

    def is_twin_of(self, other: "Batch") -> bool:
        """Whether their stacks have equal contents, so that one reuses the other's outcomes."""
        contents = self.site.stack.content_key
        return contents is not None and contents == other.site.stack.content_key

    def tasks(self) -> list[tuple[Planned, Task]]:
        """Get the stack ready, record what follows without running, and give the rest."""
        self.plan()
        running = {planned.cell: planned for planned in self.pending if not planned.foregone}
        try:
            if running:
                self.site.start(self._warm(cell.flow for cell in running))
        except BrokenStack as broken:
            self._record_broken(broken)
            return []
        self._record_run()
        self.record_all([(p, p.foregone) for p in self.pending if p.foregone])
        ordered = catalog.longest_first(list(running), self._durations) if running else []
        return [(running[cell], self._task(running[cell])) for cell in ordered]

    def record(self, planned: Planned, report: Report) -> Result:
        return self.record_all([(planned, report)])[0]

    def record_all(self, reports: Sequence[tuple[Planned, Report]]) -> list[Result]:
        """In one transaction, since each waits for the disk."""
        outcomes = [(planned, self._outcome(planned, report)) for planned, report in reports]
        if outcomes:
            self._setup.history.add(*(outcome for _, outcome in outcomes))
        return [self._settle(*pair) for pair in outcomes]

    def _settle(self, planned: Planned, outcome: Outcome) -> Result:
        cell = planned.cell
        earlier = self._known.earlier(cell, planned.reuse_key) if not self._pin.external else []
        verdict = settle([*earlier, outcome])
        # What fresh processes have found stands, unless this run is news to them.
        overruled = verdict.flaky or (verdict.confirmed and differ(verdict.outcome, outcome))
        result = Result.of(verdict, cell.file.path, None if overruled else outcome)
        self.result.results[cell.name] = result
        return result

    def _cells(self, install: bool) -> list[Cell]:
        def perform(file: CaseFile, step: Step) -> Report:
            if not install:
                raise NotInstalled
            return self._survey(file, step)

        cache = None if self._pin.external else self._setup.project.cache / "listings"
        cells = self._cases.cells(Lister(self.site.stack, cache, perform).list)
        self.matched = len(cells)
        if self._cases.selection.shard != (1, 1) and self._only is None:
            cells = catalog.of_shard(cells, self._cases.selection.shard, self._durations)
        cells = list(self._old_files.with_replays(cells))
        return [cell for cell in cells if self._only is None or cell.name in self._only]

    def _survey(self, file: CaseFile, step: Step) -> Report:
        """Import or run a file, to list its cases. If that fails, its cells will say why."""
        worker = Worker()
        try:
            probe = self.site.start(self._warm(self._cases.likely_flows()))
            layer = self.site.install(
                self.site.layer(file.dependencies_on(self.site.stack), file.path.parent)
            )
            timeout = self._setup.timeout or self._setup.project.settings.timeout
            limit = self._setup.memory_limit
            return worker.run(
                Task(
                    probe=probe,
                    load=step,
                    layer=layer,
                    timeout=timeout,
                    grace=_FRESH_GRACE,
                    memory_limit=limit,
                    fresh=self.fresh,
                )
            )
        except (BrokenStack, Unresolvable) as error:
            return Report(fault=Fault(kind=type(error).__name__, message=str(error)))
        finally:
            worker.close()

    def _task(self, planned: Planned) -> Task:
        cell, setup = planned.cell, self._setup
        own_run = cell.flow.ref is None
        assert self.site.probe is not None
        return Task(
            probe=self.site.probe,
            load=cell.load,
            flow=cell.flow.ref,
            case=cell.case,
            layer=self.site.install(planned.layer),
            env=cell.declaration.env,
            timeout=setup.timeout or cell.declaration.timeout or setup.project.settings.timeout,
            # A cell that ran out of time gets no more of it for being confirmed.
            grace=0 if own_run or self._timed_out(planned) else _FRESH_GRACE,
            memory_limit=setup.memory_limit,
            fresh=self.fresh or own_run,
            keep_as=str(path) if (path := self._old_files.to_keep(cell)) else None,
        )

    def _timed_out(self, planned: Planned) -> bool:
        earlier = self._known.earlier(planned.cell, planned.reuse_key)
        return bool(earlier) and earlier[-1].status is Status.TIMEOUT

    @cached_property
    def _durations(self) -> catalog.Durations:
        """As they were when the first shard began, so that one's outcomes move no other's cases."""
        count = self._cases.selection.shard[1]
        runs = self._setup.history.runs(self.site.stack) if count > 1 else []
        starts = [run.created for run in runs if run.shard[1] == count]
        return self._setup.history.durations(before=min([self._cases.read_at, *starts]))

    def _releases(self) -> list[str]:
        return [str(version) for version in self._setup.stacks.releases.of("executorch")]

    def _outcome(self, planned: Planned, report: Report) -> Outcome:
        context = Context(
            stack=self.site.stack,
            reuse_key=planned.reuse_key,
            extra_versions=dict(planned.layer.versions) if planned.layer else {},
            planned=self._cases.read_at.timestamp(),
            folders=self.site.folders,
            scratch=self.site.probe.scratch if self.site.probe else None,
            can_be_reused=self._can_reuse(planned.cell),
        )
        return outcome_of(planned.cell, report, context)

    def _record_broken(self, broken: BrokenStack) -> None:
        self.result.broken = broken.failure
        self._record_run()
        fault = Fault(kind=broken.failure.kind, message=broken.failure.message, machine_fault=True)
        for planned in self.pending:
            outcome = self._outcome(planned, Report(fault=fault))
            self.result.results[planned.cell.name] = Result(outcome, planned.cell.file.path)

    def _record_run(self) -> None:
        self.result.stack = self.site.stack
        cells = len(self.pending) + len(self.result.results)
        if self.result.broken or (self._only is None and self.matched):
            self._setup.history.add_run(
                Run(
                    id=uuid.uuid4().hex,
                    created=self._cases.read_at,
                    stack=self.site.stack,
                    shard=self._cases.selection.shard,
                    cells=cells,
                    broken=self.result.broken,
                )
            )

    def _can_reuse(self, cell: Cell) -> bool:
        return not self._pin.external and cell.file.kind != "script"

    def _warm(self, flows: Iterable[FlowInfo]) -> list[FlowRef] | None:
        if self.fresh:
            return None
        # A team's flow is not run here, but most of its imports are XNNPACK's too.
        stand_in = builtin_flows()["xnnpack"]
        refs = {(stand_in if flow.own_file else flow).ref for flow in flows if not flow.requires}
        return sorted(filter(None, refs), key=lambda ref: ref.path)
