"""Checks what changed since the lane's previous stack, before anyone is told of it."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable

from harness.analysis import change, fingerprint, settle
from harness.errors import HarnessError
from harness.records import Outcome, Stack
from harness.runner.engine import Engine
from harness.runner.known import by_cell
from harness.runner.results import Result, StackResult, differ
from harness.stacks import Pin

CellName = tuple[str, str]
# For each cause, one cell of this many cases is run again.
_WITNESSES = 3
# A cell that the previous stack lacks, say for a lost shard, is looked for this far back.
_STACKS_BACK = 3


def confirm(engine: Engine, pin: Pin, run: StackResult) -> None:
    """Update `run` with each cell's earlier outcome, and with what fresh processes say."""
    if run.broken:
        return
    _find_before(engine, run)
    groups = _unconfirmed(run)
    witnesses = [cell for group in groups for cell in _witnesses(run, group)]
    overruled = run_fresh(engine, pin, run, witnesses)
    # Forks that misled once may have misled for the whole group.
    rest = [cell for group in groups if overruled.intersection(group) for cell in group]
    run_fresh(engine, pin, run, set(rest) - set(witnesses))


def run_fresh(
    engine: Engine, pin: Pin, run: StackResult, cells: Iterable[CellName]
) -> set[CellName]:
    """Replace the cells' results with those of fresh processes; give the cells that differ."""
    overruled = _replace(engine, pin, run, set(cells))
    # Either the fork was wrong or the cell is flaky, and another fresh run tells which.
    _replace(engine, pin, run, {cell for cell in overruled if not run.results[cell].flaky})
    return overruled


def _replace(engine: Engine, pin: Pin, run: StackResult, cells: set[CellName]) -> set[CellName]:
    overruled = set()
    for cell, fresh in engine.run(pin, cells, fresh=True).results.items() if cells else ():
        earlier = run.results[cell]
        if differ(fresh.outcome, earlier.outcome):
            overruled.add(cell)
        flaky = fresh.flaky or (cell in overruled and earlier.outcome.fresh)
        run.results[cell] = dataclasses.replace(fresh, flaky=flaky)
    return overruled


def _find_before(engine: Engine, run: StackResult) -> None:
    wanted = set(run.results)
    for stack in engine.history.previous(run.stack)[:_STACKS_BACK]:
        stored, edited = by_cell(engine.history, stack), []
        for cell in wanted.intersection(stored):
            now = run.results[cell].outcome
            if same := [outcome for outcome in stored[cell] if outcome.info.same_series(now.info)]:
                before = run.before[cell] = settle(same).outcome
                # An older harness may have judged otherwise, which is no news about the stack.
                keys = {before.reuse_key, now.reuse_key} - {None}
                if len(keys) > 1 and change(before, now):
                    edited.append(cell)
            elif now.failure:
                edited.append(cell)
        run.before |= _run_edited(engine, stack, edited)
        wanted.difference_update(stored)
        if not wanted:
            break


def _run_edited(engine: Engine, stack: Stack, cells: list[CellName]) -> dict[CellName, Outcome]:
    """An edit starts a new series, which must not hide a regression of the same night."""
    if not cells:
        return {}
    try:
        earlier = engine.run(engine.stacks.resolve(stack.name)[0], cells)
    except HarnessError as error:
        engine.warn(f"some cases were not run again on {stack.name} for comparison: {error}")
        return {}
    return {} if earlier.broken else {cell: r.outcome for cell, r in earlier.results.items()}


def _unconfirmed(run: StackResult) -> list[list[CellName]]:
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for cell, result in run.results.items():
        found = change(run.before[cell], result.outcome) if cell in run.before else None
        if result.contested:
            groups[result.outcome.status, fingerprint(result.outcome)].append(result)
        elif found and found.kind != "metric" and not result.flaky:
            groups[found.group].append(result)
    return [
        [result.outcome.cell for result in group]
        for group in groups.values()
        if not any(result.confirmed for result in group)
    ]


def _witnesses(run: StackResult, group: list[CellName]) -> list[CellName]:
    quickest_first = sorted(
        group, key=lambda cell: sum(run.results[cell].outcome.metrics.seconds.values())
    )
    by_case: dict[str, CellName] = {}
    for cell in quickest_first:
        by_case.setdefault(cell[0], cell)
    return list(by_case.values())[:_WITNESSES]
