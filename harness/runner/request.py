"""What `harness run` and pytest both do around the cells: choose stacks, and judge the results."""

from collections.abc import Sequence
from pathlib import Path

from harness.errors import IncompleteError
from harness.runner.acceptance import Acceptance
from harness.runner.engine import Engine
from harness.runner.summary import Summary
from harness.stacks import Pin, Stacks


def choose_pins(stacks: Stacks, specs: Sequence[str], python: Path | None) -> list[Pin]:
    pins = [pin for spec in specs for pin in stacks.resolve(spec)]
    pins += [stacks.existing(python)] if python else []
    return list(dict.fromkeys(pins)) or stacks.default()


def start_summary(
    engine: Engine, pins: Sequence[Pin], baseline: str | None, use_known: bool = True
) -> Summary:
    """Reads known.toml and runs the baseline, so that a fault in either shows before the run."""
    acceptance = Acceptance(engine.project, [file.path for file in engine.catalog.files], use_known)
    sharded = engine.catalog.selection.shard != (1, 1)
    if baseline:
        named = engine.stacks.one(baseline, "--baseline")
        # The baseline's own split into shards may be another.
        cells = {cell for pin in pins for cell in engine.cells(pin)} if sharded else None
        acceptance.baseline = engine.run(named, cells)
        if broken := acceptance.baseline.broken:
            raise IncompleteError(f"the baseline {baseline} cannot be imported: {broken.message}")
    return Summary(acceptance, sharded=sharded)
