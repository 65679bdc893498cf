"""Runs altered forms of one cell on its stack. A crash or a hang ends only that variation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harness.errors import IncompleteError
from harness.records import Outcome, Stage
from harness.redaction import redact
from harness.runner.client.messages import Step, Task, Transcript
from harness.runner.collect.casefile import CaseFile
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
        return outcome_of(self.cell, self._perform(self._on(file, timeout)), self._live)

    def inspect(
        self, file: Path | None, timeout: float = math.inf, /, **job: Any
    ) -> tuple[dict[str, Any], str | None]:
        """What `steps.inspect` tells of the case in `file`, and why it stopped if it did."""
        found = self._perform(replace(self._on(file, timeout), instead=Step("inspect", job)))
        if (fault := found.fault) is None:
            return found.facts, None
        return found.facts, redact(f"{fault.kind}: {fault.message}", self.cell.declaration.env)

    def explain_script(self, folder: Path) -> dict[str, Any]:
        """What another run of the script's own cell tells for `repro`."""
        load = self.cell.file.script_step("run_explained", folder=str(folder))
        return self._perform(replace(self._task, load=load)).facts

    def run_script(
        self,
        script: Path,
        extra: Sequence[Package],
        stage_at: Callable[[str], Stage | None],
        watched: bool,
    ) -> Outcome:
        """In a new interpreter, with only these extras. `stage_at` may read a traceback's stage."""
        file = CaseFile(script, script.parent)
        run = file.script_step("run_watched" if watched else "run", needs_pytest=False)
        layer = Layer(tuple(extra)) if extra else None
        found = self._perform(self._live.task(run, layer, self._task.timeout, fresh=True))
        found = script_verdicts.interpreted(found, file, is_own_run=True)
        stage, fault = Stage(found.stage), found.fault
        if fault and stage is Stage.SETUP:
            announced = stage_at(fault.traceback)
            stage = announced or script_verdicts.stage_of(fault)
            if fault.kind == "AssertionError" and announced is Stage.COMPARE:
                fault = replace(fault, kind="Mismatch")
        self._live.short_names[str(script.parent)] = ""
        found = replace(found, stage=stage, fault=fault, value=None if fault else "passed")
        return outcome_of(self.cell, found, self._live)

    def _on(self, file: Path | None, timeout: float) -> Task:
        task = replace(self._task, known_graphs=None)
        if timeout < task.timeout:
            task = replace(task, timeout=timeout, grace=0)
        return replace(task, load=Step("load", {"path": str(file)})) if file else task

    def _perform(self, task: Task) -> Transcript:
        found = self._live.perform(task)
        if found.fault and found.fault.machine_fault:
            raise IncompleteError(found.fault.message)
        return found
