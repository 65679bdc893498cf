"""Checks what changed since the lane's previous stack, before anyone is told of it."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from harness.analysis import ChangeKind, Thresholds, Verdict, change, settle
from harness.analysis.rows import Cell
from harness.analysis.verdicts import by_cell, differ
from harness.errors import HarnessError
from harness.records import Lane, Outcome, Stack
from harness.redaction import redact
from harness.runner.attribution import other_causes
from harness.runner.engine import Engine
from harness.runner.execution.reuse import stored_again
from harness.runner.results import StackResult
from harness.stacks import Pin

# For each cause, one cell of this many cases is run again.
_REPRESENTATIVES = 3
# How far back to look for a cell that the previous stack lacks, or for an unconfirmed change.
_STACKS_BACK = 3


def confirm_changes(engine: Engine, pin: Pin, run: StackResult) -> None:
    """Update `run` with each cell's earlier outcome, and with what fresh processes say."""
    if run.broken or not run.results:
        return
    earlier = _look_back(engine, run)
    run.before = {cell: verdicts[0].outcome for cell, verdicts in earlier.items() if verdicts}
    _attribute(engine, pin, run, {cell for group in _unconfirmed(run, earlier) for cell in group})
    groups = _unconfirmed(run, earlier)
    chosen = [cell for group in groups for cell in _representatives(run, group)]
    # Runs that disagree say nothing of any other cell, so each such cell answers for itself.
    chosen += [cell for cell, result in run.results.items() if result.disputed or result.flaky]
    overruled = _confirm(engine, pin, run, chosen)
    # Forks that misled once may have misled for the whole group.
    rest = [cell for group in groups if overruled.intersection(group) for cell in group]
    _confirm(engine, pin, run, set(rest) - set(chosen))


def _attribute(engine: Engine, pin: Pin, run: StackResult, unconfirmed: set[Cell]) -> None:
    """Store each outcome again whose change came with the case's inputs or requirements."""
    limits = engine.project.table("changes", Thresholds)
    changes = [
        found
        for cell, result in run.results.items()
        if cell in run.before and (cell in unconfirmed or not result.cached)
        if not (result.flaky or result.disputed or result.outcome.brought_by)
        if (found := change(run.before[cell], result.outcome, limits))
    ]
    for cell, cause in other_causes(engine, pin, changes).items():
        again = stored_again(run.results[cell].outcome, run.stack, brought_by=cause)
        engine.history.add(again)
        run.results[cell] = replace(run.results[cell], outcome=again)


def _confirm(engine: Engine, pin: Pin, run: StackResult, cells: Iterable[Cell]) -> set[Cell]:
    """Replace the cells' results with those of fresh processes; give the cells that differ."""
    doubted = {cell: run.results[cell] for cell in cells}
    fresh = engine.confirm({pin: doubted}).get(pin, StackResult(run.stack))
    if fresh.unavailable:
        raise fresh.unavailable
    for cell, result in fresh.results.items():
        run.results[cell] = replace(result, repeated_because=doubted[cell].repeated_because)
    return {c for c, r in fresh.results.items() if r.flaky or differ(r.outcome, doubted[c].outcome)}


def _look_back(engine: Engine, run: StackResult) -> dict[Cell, list[Verdict]]:
    """Each cell's verdicts on the stacks just before, newest first."""
    wanted = set(run.results)
    earlier: dict[Cell, list[Verdict]] = defaultdict(list)
    for stack in engine.history.previous(run.stack)[:_STACKS_BACK]:
        stored, stale = by_cell(engine.history.outcomes(stack)), []
        for cell in run.results.keys() & stored.keys():
            now = (result := run.results[cell]).outcome
            same = [outcome for outcome in stored[cell] if outcome.same_series(now)]
            earlier[cell] += [settle(same)] if same else []
            is_new = cell in wanted and not (result.cached and result.confirmed)
            if is_new and _is_stale(earlier[cell][-1].outcome if same else None, now):
                stale.append(cell)
        for cell, outcome in _run_again(engine, stack, stale).items():
            earlier[cell] = [Verdict(outcome)]
        wanted.difference_update(stored)
        # A night's shard can die between finding a change and confirming it.
        if not wanted and run.stack.lane not in (Lane.NIGHTLY, Lane.NIGHTLY_EXECUTORCH):
            break
    return earlier


def _is_stale(before: Outcome | None, now: Outcome) -> bool:
    """Whether `before` may be of other inputs than `now`, and that could matter."""
    if before is None:
        return now.failure is not None
    return len({before.reuse_key, now.reuse_key} - {None}) > 1 and change(before, now) is not None


def _run_again(engine: Engine, stack: Stack, cells: list[Cell]) -> dict[Cell, Outcome]:
    if not cells:
        return {}
    try:
        earlier = engine.run(engine.stacks.resolve(stack.name)[0], cells)
    except HarnessError as error:
        warning = f"some cases were not run again on {stack.name} for comparison: {error}"
        print(f"warning: {redact(warning)}", file=sys.stderr)
        return {}
    return {} if earlier.broken else {cell: r.outcome for cell, r in earlier.results.items()}


def _unconfirmed(run: StackResult, earlier: dict[Cell, list[Verdict]]) -> list[list[Cell]]:
    """The cells of each cause that no fresh process has shown since it appeared."""
    groups: dict[Hashable, list[Cell]] = defaultdict(list)
    shown = set()
    for cell, result in run.results.items():
        confirmed = result.confirmed
        for verdict in () if result.disputed or result.flaky else earlier.get(cell, ()):
            found = change(verdict.outcome, result.outcome)
            if found and found.kind != ChangeKind.METRIC:
                groups[found.group].append(cell)
                shown |= {found.group} if confirmed else set()
                break
            confirmed |= verdict.confirmed
    return [cells for cause, cells in groups.items() if cause not in shown]


def _representatives(run: StackResult, group: list[Cell]) -> list[Cell]:
    quickest_first = sorted(group, key=lambda cell: run.results[cell].seconds)
    by_case: dict[str, Cell] = {}
    for cell in quickest_first:
        by_case.setdefault(cell[0], cell)
    return list(by_case.values())[:_REPRESENTATIVES]
