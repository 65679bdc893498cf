"""Works out which cell is meant, and runs it."""

import difflib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.analysis import explain, settle_cells
from harness.analysis.rows import Cell
from harness.errors import IncompleteError, UsageError
from harness.history import History
from harness.project import Project, case_file
from harness.records import Outcome, Stack, Status
from harness.repro.workspace import Workspace
from harness.runner.collect.flows import SCRIPT
from harness.runner.collect.selection import Selection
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
        return Path(self.case) if self.case.endswith((".py", ".pt2")) else None


@contextmanager
def failing_cell(
    project: Project, history: History, request: Request
) -> Iterator[tuple[Workspace, Outcome, Pin]]:
    """Runs the cell afresh, since the stored outcome may be of an earlier edit of the case."""
    paths = _paths(project, history, request)
    stored = _stored_failures(project, history, request, paths)
    pin = _pin(Stacks(project), request, stored)
    selection = Selection(paths, (request.flow,) if request.flow else (), everything=True)
    engine = Engine(project, history, selection, timeout=request.timeout)
    with engine.keeping(pin), tempfile.TemporaryDirectory() as scratch:
        known = {outcome.cell for outcome in stored if outcome.stack.name == pin.name}
        run = engine.run(pin, _wanted(engine.cells(pin), request, known), rerun=True)
        if run.broken:
            raise IncompleteError(f"{pin.name} cannot be imported: {run.broken.message}")
        outcome = _the_failure([result.outcome for result in run.results.values()])
        with engine.variations(pin, outcome.cell) as variations:
            yield Workspace(variations, Path(scratch).resolve()), outcome, pin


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
    # What a script exports can be shrunk and compared, and its own run cannot.
    failing = [outcome for outcome in failing if outcome.flow != SCRIPT.name] or failing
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
