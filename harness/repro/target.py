"""Works out which cell is meant, and runs it."""

import difflib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis import explain, settle_cells
from harness.analysis.commands import selecting_flow
from harness.analysis.rows import Cell
from harness.errors import IncompleteError, UsageError
from harness.history import History
from harness.project import Project, case_file
from harness.records import Outcome, Stack, Status
from harness.repro.sameness import agree
from harness.repro.workspace import Workspace
from harness.runner.collect.flows import DEFAULT_FLOWS, PTE, SCRIPT
from harness.runner.collect.selection import SUFFIXES, Selection
from harness.runner.engine import Engine
from harness.stacks import Pin, Stacks
from harness.stacks.names import is_mix
from harness.stacks.settings import StackConfig


@dataclass(frozen=True)
class Request:
    """What `harness repro` was asked for."""

    # A case's name, or a file.
    case: str
    paths: tuple[Path, ...] = ()
    flow: str | None = None
    stack: str | None = None
    python: Path | None = None
    timeout: float | None = None

    @property
    def file(self) -> Path | None:
        return Path(self.case) if self.case.endswith(SUFFIXES) else None


@dataclass(frozen=True)
class FailingCell:
    """The cell that is to be reproduced, ready to be run in altered forms."""

    workspace: Workspace
    outcome: Outcome
    pin: Pin
    # For a replay of a script's model: what the script itself gives.
    own_run: Outcome | None = None
    # For a script's own run: finds a replay with the same failure, before a deadline.
    find_replay: Callable[[float], "FailingCell | None"] = lambda _: None


@contextmanager
def failing_cell(project: Project, history: History, request: Request) -> Iterator[FailingCell]:
    """Runs the cell afresh, since the stored outcome may be of an earlier edit of the case."""
    paths = _paths(project, history, request)
    stored = _stored_failures(project, history, request, paths)
    pin = _pin(Stacks(project), request, stored)
    known = {outcome.cell for outcome in stored if outcome.stack.name == pin.name}
    # A stored failure may be on a flow that the case gets only when it is named.
    seen = () if request.file else filter(None, {selecting_flow(flow) for _, flow in known})
    flows = (request.flow,) if request.flow else tuple(sorted(seen))
    selection = Selection(paths, flows, everything=True)
    engine = Engine(project, history, selection, timeout=request.timeout)
    with engine.keeping(pin), tempfile.TemporaryDirectory() as scratch, ExitStack() as held:
        cells = engine.cells(pin)
        wanted = _wanted(cells, request, known)
        if {flow for _, flow in wanted} == {PTE.name}:
            raise UsageError("a .pte is its own reproduction: attach it, with the failure's text")
        run = engine.run(pin, wanted, rerun=True)
        if run.broken:
            raise IncompleteError(f"{pin.name} cannot be imported: {run.broken.message}")
        outcome = _the_failure([result.outcome for result in run.results.values()])

        def opened(runner: Engine, failing: Outcome) -> FailingCell:
            variations = held.enter_context(runner.variations(pin, failing.cell))
            return FailingCell(Workspace(variations, Path(scratch).resolve()), failing, pin)

        def find_replay(deadline: float) -> FailingCell | None:
            timeout = min(request.timeout or project.settings.timeout, deadline - time.monotonic())
            replays = Engine(project, history, Selection(paths, DEFAULT_FLOWS), timeout=timeout)
            held.enter_context(replays.keeping(pin))
            for cell in sorted(replays.cells(pin), key=lambda cell: cell[1] != "xnnpack"):
                if cell[1] != SCRIPT.name and time.monotonic() < deadline:
                    result = replays.experiment(pin, [cell], {}).results.get(cell)
                    if result and agree(outcome, result.outcome):
                        return opened(replays, result.outcome)
            return None

        own = [cell for cell in cells if cell[1] == SCRIPT.name and cell != outcome.cell]
        own_run = engine.run(pin, own, rerun=True).results[own[0]].outcome if own else None
        yield replace(opened(engine, outcome), own_run=own_run, find_replay=find_replay)


def _paths(project: Project, history: History, request: Request) -> tuple[Path, ...]:
    """As few files as can be told without importing any: a generated suite is slow to list."""
    if request.file:
        if request.paths:
            raise UsageError(f"{request.case} is a file, so it takes no further PATH")
        return (request.file,)
    files = Selection(request.paths, everything=True).files(project)
    if declaring := [
        file.path
        for file in files
        if any(request.case in declared.case_names for declared in file.declarations)
    ]:
        return tuple(declaring)
    for outcome in [] if request.paths else history.outcomes(case=request.case)[-1:]:
        if (stored := case_file(project.root, outcome.info.path)).is_file():
            return (stored,)
    return request.paths


def _stored_failures(
    project: Project, history: History, request: Request, paths: Sequence[Path]
) -> list[Outcome]:
    """On this platform, in the order of their stacks."""
    cells = [cell for cell in history.cells() if request.flow in (None, cell[1])]
    cells = cells if request.file else [cell for cell in cells if cell[0] == request.case]
    by_stack: dict[str, list[Outcome]] = {}
    for outcome in history.outcomes(cells=cells):
        if not request.file or project.root / outcome.info.path == paths[0].resolve():
            by_stack.setdefault(outcome.stack.key, []).append(outcome)
    return [
        verdict.outcome
        for stack in history.stacks()
        if stack.platform == StackConfig.of(project).platform
        for verdict in settle_cells(by_stack.get(stack.key, ())).values()
        if verdict.outcome.status.is_failure
    ]


def _pin(stacks: Stacks, request: Request, stored: list[Outcome]) -> Pin:
    if request.python and request.stack:
        raise UsageError("give --stack or --python, not both")
    if request.python:
        return stacks.existing(request.python)
    if not (spec := request.stack or default_stack([outcome.stack for outcome in stored])):
        raise UsageError(f"the history has no failure of {request.case}; name a stack with --stack")
    return stacks.one(spec, "--stack")


def default_stack(stacks: Sequence[Stack]) -> str | None:
    """The newest. A bisect's mixes, which no user has, come after all others."""
    # A name that is a path belongs to an environment that may have changed since.
    named = [stack for stack in stacks if not Path(stack.name).is_absolute()]
    named.sort(key=lambda stack: (not is_mix(stack.name), stack.day))
    return named[-1].name if named else None


def _wanted(cells: list[Cell], request: Request, known: set[Cell]) -> list[Cell]:
    wanted = [
        (case, flow)
        for case, flow in cells
        if (request.file or case == request.case) and request.flow in (None, flow)
    ]
    if not wanted:
        cases = {case for case, _ in cells}
        variants = sorted(case for case in cases if case.startswith(f"{request.case}["))
        close = variants or difflib.get_close_matches(request.case, cases, 1)
        guess = f" Did you mean {' or '.join(close[:5])}?" if close else ""
        with_flow = f" with the flow {request.flow}" if request.flow else ""
        raise UsageError(f"there is no case {request.case}{with_flow}.{guess}")
    return [cell for cell in wanted if cell in known] or wanted


def _the_failure(outcomes: list[Outcome]) -> Outcome:
    failing = [outcome for outcome in outcomes if outcome.status.is_failure]
    stack = outcomes[0].stack.name
    if len(failing) == 1:
        return failing[0]
    if failing:
        choices = "; ".join(sorted(f"{o.case} --flow {o.flow}" for o in failing)[:10])
        raise UsageError(f"several cells fail on {stack}. Name one: {choices}")
    states = [
        f"{o.case} on {o.flow}: {o.status}"
        + (
            f" ({explain(o).cause or o.notes[-1]})"
            if o.status in (Status.ERROR, Status.SKIPPED)
            else ""
        )
        for o in outcomes[:10]
    ]
    raise UsageError(
        f"nothing fails on {stack}, so there is nothing to reproduce. {'; '.join(states)}"
    )
