"""The failing cell on its stack, and a scratch folder for what is tried on it."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness import tracebacks
from harness.records import Outcome, Stage
from harness.repro.facts import Facts, ScriptEdit, Unwritable
from harness.repro.graph import Graph
from harness.repro.script import heading
from harness.runner.variations import Variations
from harness.stacks.model import Package

# See harness.probe.repro.explaining.
_ADDED_CHECK = "check_against_eager"


@dataclass(frozen=True)
class Workspace:
    """Where a reproducer is worked out."""

    variations: Variations
    # Not the probe's own scratch folder, whose files do not count as the user's.
    scratch: Path

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def observe(self, file: Path | None, folder: Path) -> Facts:
        """Leave the graphs and the `.pte` in `folder`. `file` is None for the cell's own case."""
        cell = self.variations.cell
        source = file or (cell.file.path if cell.file.kind == "cases" else None)
        facts, _ = self.variations.inspect(
            file, action="observe", folder=str(folder), file=source and str(source), case=cell.case
        )
        return msgspec.convert(facts, Facts)

    def record(self, last_call: int | None, folder: Path, timeout: float) -> Graph:
        _, fault = self.variations.inspect(
            None, timeout, action="record", folder=str(folder), call=last_call
        )
        if fault and fault.startswith("Timeout"):
            raise Unwritable("its graph could not be recorded within the budget")
        if fault:
            raise Unwritable(f"its exported graph cannot be replayed ({fault.splitlines()[0]})")
        return msgspec.json.decode((folder / "graph.json").read_bytes(), type=Graph)

    def explain_script(self, folder: Path) -> ScriptEdit:
        """Leave the graphs and the `.pte` of a script's own run in `folder`."""
        return msgspec.convert(self.variations.explain_script(folder).get("edit", {}), ScriptEdit)

    def run_script(
        self, script: Path, is_staged: bool, extra: Sequence[Package] = (), watched: bool = False
    ) -> Outcome:
        """From a copy of the script's folder, so that the run leaves nothing in it."""
        copy = Path(shutil.copytree(script.parent, self.folder() / "copy")) / script.name

        def stage_at(traceback: str) -> Stage | None:
            if any(frame.function == _ADDED_CHECK for frame in tracebacks.frames(traceback)):
                return Stage.COMPARE
            return _announced_stage(copy, traceback) if is_staged else None

        return self.variations.run_script(copy, extra, stage_at, watched)


def _announced_stage(script: Path, traceback: str) -> Stage | None:
    """The stage under whose comment the script's top level stopped."""
    frames = tracebacks.outermost_frames(traceback)
    lines = [f.line for f in frames if (f.file, f.function) == (str(script), "<module>")]
    if not lines:
        return None
    stages = {heading(stage): stage for stage in Stage}
    before = script.read_text(encoding="utf-8").split("\n")[: lines[-1]]
    return next((stages[line] for line in reversed(before) if line in stages), Stage.BUILD)
