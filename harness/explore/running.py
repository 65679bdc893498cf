"""Runs generated programs on the stack that is explored, and on its baseline."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.analysis.changes import got_past
from harness.analysis.verdicts import is_machine_fault
from harness.errors import IncompleteError
from harness.generator import Program
from harness.generator.source import case_source
from harness.history import History
from harness.project import Project
from harness.records import Outcome
from harness.repro.folder import ReproSummary
from harness.repro.reproduce import Reproduction
from harness.repro.target import FailingCell
from harness.repro.workspace import Workspace
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.stacks import Pin

# A generated program takes about a second, and half a minute where a flow compiles it.
_TIMEOUT = 120


class ProgramOutcome(NamedTuple):
    """A program, and what it gave on one flow."""

    program: Program
    outcome: Outcome


@dataclass(frozen=True)
class ProgramRunner:
    """Runs programs as cases. Its engine keeps both stacks warm, and stores nothing."""

    engine: Engine
    pin: Pin
    baseline: Pin | None
    # Empty for the one that suits each program.
    flows: Sequence[str]
    scratch: Path

    def run(
        self, programs: Sequence[tuple[Program, Sequence[str]]], on: Pin | None = None
    ) -> list[ProgramOutcome]:
        """Each program on each of its flows, in order."""
        pin = on or self.pin
        cells = {(program.name, flow): program for program, flows in programs for flow in flows}
        run = self._engine_for(programs).experiment(pin, cells)
        if run.broken:
            raise IncompleteError(f"{pin.name} cannot be imported: {run.broken.message}")
        found = [ProgramOutcome(one, run.results[cell].outcome) for cell, one in cells.items()]
        for _, outcome in found:
            if outcome.failure and is_machine_fault(outcome):
                raise IncompleteError(outcome.failure.message)
        return found

    def regressions(self, failures: Sequence[ProgramOutcome]) -> list[ProgramOutcome]:
        """Those that the baseline gets right, or all if there is none."""
        if not (self.baseline and failures):
            return list(failures)
        flows: dict[Program, list[str]] = {}
        for program, outcome in failures:
            flows.setdefault(program, []).append(outcome.flow)
        before = {one.cell: one for _, one in self.run(list(flows.items()), self.baseline)}
        return [one for one in failures if _is_right(before[one.outcome.cell], one.outcome)]

    def reproduce(self, failure: ProgramOutcome, out: Path) -> ReproSummary:
        """Write a script into `out`, and run it in a new interpreter."""
        program, outcome = failure
        engine = self._engine_for([(program, [outcome.flow])])
        with engine.variations(self.pin, outcome.cell) as variations:
            failing = FailingCell(Workspace(variations, self._folder()), outcome, self.pin)
            reproduction = Reproduction(engine.project, engine.history, failing, lambda _: None)
            return reproduction.write(out, None)

    def _engine_for(self, programs: Sequence[tuple[Program, Sequence[str]]]) -> Engine:
        file = self._folder() / "programs.py"
        file.write_text(case_source(programs), encoding="utf-8")
        return self.engine.for_cases(Selection((file,)))

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextmanager
def program_runner(
    project: Project,
    pin: Pin,
    baseline: Pin | None,
    flows: Sequence[str] = (),
    workers: int | None = None,
    timeout: float | None = None,
    history: History | None = None,
) -> Iterator[ProgramRunner]:
    """`history` is for a caller that goes on to run cases with the engine."""
    project.results.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        # Inside the project, where its own flows are found.
        folder = tempfile.TemporaryDirectory(prefix=".explore-", dir=project.results)
        scratch = Path(held.enter_context(folder)).resolve()
        history = history or held.enter_context(History.open(scratch / "results.db"))
        (empty := scratch / "empty.py").write_text(case_source([]), encoding="utf-8")
        selection = Selection((empty,), tuple(flows))
        engine = Engine(project, history, selection, workers=workers, timeout=timeout or _TIMEOUT)
        held.enter_context(closing(engine))
        for one in {pin, baseline or pin}:
            held.enter_context(engine.keeping(one))
        yield ProgramRunner(engine, pin, baseline, flows, scratch)


def _is_right(before: Outcome, failure: Outcome) -> bool:
    return before.status.is_success and got_past(before, failure.stage)
