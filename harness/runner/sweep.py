"""A whole run: its stacks, its baseline, and each stack's changes confirmed in turn."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.owners import bisect_answers
from harness.errors import IncompleteError
from harness.redaction import redact
from harness.runner.against import EarlierProject
from harness.runner.confirming import confirm_changes
from harness.runner.engine import Engine
from harness.runner.measuring import measure
from harness.runner.output.acceptance import Acceptance
from harness.runner.output.summary import Summary
from harness.runner.results import CutShort, StackResult
from harness.stacks import Pin, Stacks, Unresolvable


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
    named = engine.stacks.one(baseline, "--baseline") if baseline else None
    untested = {pin.name: files for pin in pins if (files := engine.stacks.untested(pin, named))}
    engine.compare_among(pins, named)
    if named:
        # The baseline's own split into shards may be another.
        cells = {cell for pin in pins for cell in engine.cells(pin)} if sharded else None
        acceptance.baseline = engine.run(named, cells)
        if broken := acceptance.baseline.broken:
            raise IncompleteError(f"the baseline {baseline} cannot be imported: {broken.message}")
    answers = bisect_answers(engine.history, engine.history.bisections())
    return Summary(acceptance, answers, sharded=sharded, untested=untested)


def sweep(
    engine: Engine,
    pins: Sequence[Pin],
    rerun: bool,
    summary: Summary,
    earlier: EarlierProject | None = None,
) -> None:
    """One stack after another. One that cannot be had is noted, and the rest still run."""
    for index, pin in enumerate(pins):
        try:
            run = engine.run(pin, rerun=rerun, following=[(p, None) for p in pins[index + 1 :]])
        except (IncompleteError, Unresolvable) as error:
            if len(pins) == 1 and isinstance(error, Unresolvable):
                raise
            summary.incomplete[pin.name] = redact(str(error))
            if isinstance(error, CutShort):
                summary.add(error.result)
        else:
            # Stacks outside a lane have no previous one but that of the command line.
            previous = [] if pin.lane else pins[max(index - 1, 0) : index]
            conclude(engine, pin, run, summary, earlier, previous)
    if not (engine.matched or summary.incomplete):
        raise engine.nothing_matched()


def conclude(
    engine: Engine,
    pin: Pin,
    run: StackResult,
    summary: Summary,
    earlier: EarlierProject | None = None,
    previous: Sequence[Pin] = (),
) -> None:
    """Confirm, compare and measure what a stack gave, and add it to the summary."""
    try:
        confirm_changes(engine, pin, run)
        others = [(engine, other) for other in previous]
        if earlier and not run.broken:
            summary.acceptance.against[run.stack.key] = earlier.results(pin, run, summary.remarks)
            others += [(earlier.engine, pin)] if earlier.engine else []
        if run.measured and not run.broken:
            baseline = summary.acceptance.baseline
            names = {run.before[cell].stack.name for cell in run.measured if cell in run.before}
            names |= {baseline.stack.name} if baseline else set()
            others += [(engine, engine.stacks.one(name, "a lane")) for name in sorted(names)]
            measure((engine, pin), run, others)
            summary.remarks += [
                f"{pin.name}: {' '.join(cell)} was not measured: {why}"
                for cell, why in run.unmeasured.items()
            ]
    except (IncompleteError, Unresolvable) as error:
        summary.incomplete[pin.name] = f"changes are unconfirmed: {redact(str(error))}"
    summary.add(run)
