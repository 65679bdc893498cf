"""Runs variations of one cell on its stack. A crash or a hang ends only the variation."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.errors import IncompleteError
from harness.records import Outcome, Stage
from harness.repro.facts import Facts, Unwritable
from harness.repro.graph import Graph
from harness.repro.script import heading
from harness.runner import script_verdicts
from harness.runner.outcomes import Context, outcome_of
from harness.runner.planning import Planned
from harness.runner.probe import PROBE
from harness.runner.site import Site
from harness.runner.tasks import FlowRef, Report, Step, Task
from harness.runner.worker import Worker
from harness.stacks.model import Layer, Package

_INSPECTOR = FlowRef(str(PROBE / "repro" / "inspector.py"), "Inspector")


@dataclass(frozen=True)
class Bench:
    site: Site
    planned: Planned
    task: Task
    worker: Worker
    # For what the variations write. Not the probe's own, whose files do not count as the user's.
    scratch: Path

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run(self, file: Path, timeout: float) -> Outcome:
        """The cell's flow, on the case in `file`."""
        return self._outcome(self._perform(replace(self._task(file), timeout=timeout)))

    def observe(self, file: Path | None, folder: Path) -> Facts:
        """Leave the graphs and the `.pte` in `folder`. `file` is None for the cell's own case."""
        cell = self.planned.cell
        source = file or (cell.file.path if cell.file.kind == "cases" else None)
        flow = msgspec.to_builtins(self.task.flow)
        job = {"file": source and str(source), "case": cell.case, "flow": flow}
        return msgspec.convert(self._inspect(file, "observe", folder, job).facts, Facts)

    def record(self, last_call: int | None, folder: Path) -> Graph:
        report = self._inspect(None, "record", folder, {"call": last_call})
        if report.fault:
            cause = f"{report.fault.kind}: {report.fault.message}".partition("\n")[0]
            raise Unwritable(f"its exported graph cannot be replayed ({cause})")
        return msgspec.json.decode((folder / "graph.json").read_bytes(), type=Graph)

    def run_script(self, script: Path, is_staged: bool, extra: Sequence[Package] = ()) -> Outcome:
        """In a new interpreter, from a copy of the script's folder, with only these extras."""
        layer = self.site.install(Layer(tuple(extra)) if extra else None)
        copy = Path(shutil.copytree(script.parent, self.folder() / "copy")) / script.name
        run = Step("script", {"action": "run", "path": str(copy)})
        report = self._perform(replace(self.task, load=run, layer=layer, flow=None, fresh=True))
        _, stage, fault = script_verdicts.judge(report.fault, own_run=True)
        if fault and is_staged:
            stage = _announced_stage(copy, fault.traceback) or stage
        if fault and fault.kind == "AssertionError" and stage is Stage.COMPARE and is_staged:
            fault = replace(fault, kind="Mismatch")
        self.site.folders[str(copy.parent)] = ""
        return self._outcome(replace(report, stage=stage, fault=fault, value="passed"))

    def _task(self, file: Path | None) -> Task:
        task = replace(self.task, keep_as=None)
        return replace(task, load=Step("load", {"path": str(file)})) if file else task

    def _inspect(
        self, file: Path | None, action: str, folder: Path, job: dict[str, object]
    ) -> Report:
        message = json.dumps(job | {"action": action, "folder": str(folder)})
        Path(self.task.probe.scratch, "repro-job.json").write_text(message, encoding="utf-8")
        return self._perform(replace(self._task(file), flow=_INSPECTOR))

    def _perform(self, task: Task) -> Report:
        report = self.worker.run(task)
        if report.fault and report.fault.machine_fault:
            raise IncompleteError(report.fault.message)
        return report

    def _outcome(self, report: Report) -> Outcome:
        context = Context(
            stack=self.site.stack,
            reuse_key="",
            extra_versions={},
            planned=time.time(),
            folders=self.site.folders,
            scratch=self.task.probe.scratch,
        )
        return outcome_of(self.planned.cell, report, context)


def _announced_stage(script: Path, traceback: str) -> Stage | None:
    """The stage under whose comment the script's top level stopped."""
    frames = re.findall(rf'File "{re.escape(str(script))}", line (\d+),? in <module>', traceback)
    if not frames:
        return None
    stages = {heading(stage): stage for stage in Stage}
    before = script.read_text(encoding="utf-8").split("\n")[: int(frames[-1])]
    return next((stages[line] for line in reversed(before) if line in stages), Stage.BUILD)
