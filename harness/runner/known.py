"""Finds the stored outcome that can stand in for running a cell."""

import dataclasses
import functools
import uuid
from datetime import UTC, datetime
from functools import cached_property

import msgspec

from harness.analysis import settle
from harness.analysis.verdicts import by_cell, recency
from harness.history import History
from harness.records import Outcome, Stack, Stage, Status
from harness.runner import source
from harness.runner.cell import Cell
from harness.runner.results import Result

ByCell = dict[tuple[str, str], list[Outcome]]


class Known:
    def __init__(self, history: History, stack: Stack) -> None:
        self._history = history
        self._stack = stack
        self._own = by_cell(history.outcomes(stack))
        # What `result` took from equal stacks, or from before an edit; the caller stores them.
        self.copies: list[Outcome] = []
        self._digest = functools.cache(lambda folder, path: source.file_digest(folder / path))

    def earlier(self, cell: Cell, key: str) -> list[Outcome]:
        """This stack's outcomes from the same inputs, including those that cannot be reused."""
        return self._current(self._own, cell, key)

    def result(self, cell: Cell, key: str) -> Result | None:
        if result := _reusable(cell, earlier := self.earlier(cell, key)):
            # After an edit was undone: readers of the history take the newest for the case's state.
            if max(self._own[cell.name], key=recency) not in earlier:
                self._copy(result.outcome, self._stack)
            return result
        for twin, outcomes in self._twins:
            if (result := _reusable(cell, self._current(outcomes, cell, key))) and not result.flaky:
                return Result(self._copy(result.outcome, twin), cell.file.path, cached=True)
        return None

    def _copy(self, outcome: Outcome, origin: Stack) -> Outcome:
        copy = msgspec.structs.replace(
            outcome,
            id=uuid.uuid4().hex,
            created=datetime.now(UTC),
            stack=self._stack,
            fresh=False,
            reused_from=outcome.reused_from or origin.name,
        )
        self.copies.append(copy)
        return copy

    @cached_property
    def _twins(self) -> list[tuple[Stack, ByCell]]:
        # One source commit can repeat for weeks, and the latest copies hold all there is.
        latest = self._history.twins(self._stack)[::-1][:3]
        return [(twin, by_cell(self._history.outcomes(twin))) for twin in latest]

    def _current(self, outcomes: ByCell, cell: Cell, key: str) -> list[Outcome]:
        folder = cell.file.path.parent
        return [
            outcome
            for outcome in outcomes.get(cell.name, ())
            if outcome.reuse_key in (key, None)
            and outcome.info.revision == cell.revision
            and all(self._digest(folder, p) == was for p, was in outcome.info.files.items())
        ]


def _reusable(cell: Cell, outcomes: list[Outcome]) -> Result | None:
    if not outcomes:
        return None
    verdict = settle(outcomes)
    outcome = verdict.outcome
    # What kept a case from being built, such as a missing module, leaves no trace to compare.
    if outcome.reuse_key is None or (
        outcome.status is Status.ERROR and outcome.stage is not Stage.EAGER
    ):
        return None
    return dataclasses.replace(Result.of(verdict, cell.file.path), cached=True)
