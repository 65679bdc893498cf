"""Finds out whether a change came with the stack, or with what the case brought to it.

One case can get other versions of its requirements on two stacks, and other inputs or weights from
the same seed or file. A control run then gives both stacks the same.
"""

import tempfile
from collections.abc import Iterable, Mapping

from harness.analysis import Change, Reading, Thresholds, change, reading
from harness.analysis.pairs import moved_requirements
from harness.analysis.rows import Cell
from harness.grouping import grouped
from harness.records import THE_INPUTS, Outcome
from harness.runner.engine import Engine
from harness.runner.results import StackResult
from harness.stacks import Pin


def other_causes(engine: Engine, pin: Pin, changes: Iterable[Change]) -> dict[Cell, str]:
    """What brings each change that the stack `pin` is not shown to bring."""
    limits = engine.project.table("changes", Thresholds)
    alike = grouped(changes, lambda found: (found.before.stack.name, _moved(found)))
    causes: dict[Cell, str] = {}
    for (name, moved), group in alike.items():
        if moved or any(map(_has_other_values, group)):
            controls = _Controls(engine, engine.stacks.one(name, "a lane"), pin, limits)
            causes |= controls.for_requirements(group, moved) if moved else {}
            rest = [c for c in group if c.after.cell not in causes and _has_other_values(c)]
            causes |= controls.for_values(rest) if rest else {}
    return causes


def _moved(found: Change) -> tuple[tuple[str, str, str], ...]:
    moved = moved_requirements(found.before, found.after)
    return tuple((name, was, now) for name, (was, now) in moved.items())


def _has_other_values(found: Change) -> bool:
    was, now = ((o.inputs_digest, o.weights_digest) for o in (found.before, found.after))
    return all(was) and all(now) and was != now


class _Controls:
    def __init__(self, engine: Engine, older: Pin, newer: Pin, limits: Thresholds) -> None:
        self._engine, self._older, self._newer, self._limits = engine, older, newer, limits

    def for_requirements(
        self, changes: list[Change], moved: Iterable[tuple[str, str, str]]
    ) -> dict[Cell, str]:
        names, was, now = zip(*moved, strict=True)
        by_cell = {found.after.cell: found for found in changes}
        run = self._engine.experiment(self._newer, by_cell, dict(zip(names, was, strict=True)))
        stays = {cell: self._changed(by_cell[cell].before, o) for cell, o in _judged(run).items()}
        # The older versions may not install on the newer stack.
        if undecided := by_cell.keys() - stays:
            run = self._engine.experiment(
                self._older, undecided, dict(zip(names, now, strict=True))
            )
            stays |= {c: self._changed(o, by_cell[c].after) for c, o in _judged(run).items()}
        return _causes(by_cell, stays, " or ".join(names))

    def for_values(self, changes: list[Change]) -> dict[Cell, str]:
        by_cell = {found.after.cell: found for found in changes}
        with tempfile.TemporaryDirectory() as folder:
            self._engine.experiment(self._newer, by_cell, transplant=("save", folder))
            run = self._engine.experiment(self._older, by_cell, transplant=("take", folder))
        # A transplant that fails leaves the case unbuilt, which says nothing of the stack.
        built = {cell: outcome for cell, outcome in _judged(run).items() if outcome.inputs_digest}
        stays = {cell: self._changed(o, by_cell[cell].after) for cell, o in built.items()}
        return _causes(by_cell, stays, THE_INPUTS)

    def _changed(self, before: Outcome, after: Outcome) -> bool:
        return change(before, after, self._limits) is not None


def _judged(run: StackResult) -> dict[Cell, Outcome]:
    outcomes = (result.outcome for result in run.results.values())
    return {o.cell: o for o in outcomes if reading(o) is not Reading.NOTHING}


def _causes(cells: Iterable[Cell], stays: Mapping[Cell, bool], suspect: str) -> dict[Cell, str]:
    """`stays` tells whether the change is still there once the suspect is equal on both sides."""
    return {
        cell: suspect if cell in stays else f"the stack or {suspect}"
        for cell in cells
        if not stays.get(cell)
    }
