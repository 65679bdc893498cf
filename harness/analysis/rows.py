"""The light view of outcomes, for sweeps over a whole history."""

from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import Any, Protocol

from msgspec import Struct

from harness.records import Outcome, PlannedJob, Run, Stack, Stage, Status

Cell = tuple[str, str]  # case and flow


def cell_document(cell: Cell) -> dict[str, Any]:
    """A cell as JSON names it."""
    return {"case": cell[0], "flow": cell[1]}


class LightRow(Struct, frozen=True, gc=False):
    """Enough of a stored outcome to tell whether it differs from another."""

    cell: Cell
    status: Status
    stage: Stage
    seconds: float
    max_error: float | None
    reused: bool
    # Stands for all else that a verdict or a change can depend on, within one database.
    mark: Hashable


class StoredHistory(Protocol):
    """What analysis asks of a history."""

    def stacks(self) -> list[Stack]: ...

    def runs(self, stack: Stack | None = None) -> list[Run]: ...

    def jobs(self) -> list[PlannedJob]: ...

    def last_used(self) -> dict[str, datetime]: ...

    def rows(self, stack: Stack) -> list[LightRow]: ...

    def outcomes(self, stack: Stack, *, cells: Iterable[Cell] | None = None) -> list[Outcome]: ...
