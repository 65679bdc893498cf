"""Runs altered forms of one cell on its stack. A crash or a hang ends only that variation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness.errors import IncompleteError
from harness.records import Outcome, Stage
from harness.redaction import redact
from harness.runner.client.messages import Step, Task, Transcript
from harness.runner.collect.cell import CellPlan
from harness.runner.execution import script_verdicts
from harness.runner.execution.live_stack import LiveStack
from harness.runner.execution.outcomes import outcome_of
from harness.stacks.model import Layer, Package


@dataclass(frozen=True)
class Variations:
    """Made by `Engine.variations`. Nothing that it runs is stored."""

    _live: LiveStack
    cell: CellPlan
    _task: Task

    @property
    def layer_folder(self) -> str | None:
        """Where the cell's own requirements are installed."""
        return self._task.layer

    def shorten_paths(self, text: str) -> str:
        return self._live.shorten_paths(text)

    def run_case(self, file: Path, timeout: float) -> Outcome:
        """The cell's flow, on the case in `file`. The cell's own timeout holds too."""
        task = replace(self._on(file), timeout=min(timeout, self._task.timeout))
        return outcome_of(self.cell, self._perform(task), self._live)

    def inspect(self, file: Path | None, /, **job: Any) -> tuple[dict[str, Any], str | None]:
        """What `steps.inspect` tells of the case in `file`, and why it stopped if it did."""
        found = self._perform(replace(self._on(file), instead=Step("inspect", job)))
        if (fault := found.fault) is None:
            return found.facts, None
        return found.facts, redact(f"{fault.kind}: {fault.message}", self.cell.declaration.env)

    def run_script(
        self, script: Path, extra: Sequence[Package], stage_at: Callable[[str], Stage | None]
    ) -> Outcome:
        """In a new interpreter, with only these extras. `stage_at` may read a traceback's stage."""
        run = Step("script", {"action": "run", "path": str(script)})
        layer = Layer(tuple(extra)) if extra else None
        found = self._perform(self._live.task(run, layer, self._task.timeout, fresh=True))
        _, stage, fault = script_verdicts.judge(found.fault, own_run=True)
        if fault and (announced := stage_at(fault.traceback)):
            stage = announced
            if fault.kind == "AssertionError" and stage is Stage.COMPARE:
                fault = replace(fault, kind="Mismatch")
        self._live.short_names[str(script.parent)] = ""
        found = replace(found, stage=stage, fault=fault, value="passed")
        return outcome_of(self.cell, found, self._live)

    def _on(self, file: Path | None) -> Task:
        task = replace(self._task, known_graphs=None)
        return replace(task, load=Step("load", {"path": str(file)})) if file else task

    def _perform(self, task: Task) -> Transcript:
        found = self._live.perform(task)
        if found.fault and found.fault.machine_fault:
            raise IncompleteError(found.fault.message)
        return found
