"""The light view of outcomes, for sweeps over a whole history."""

from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from harness.records import Outcome, PlannedJob, Run, Stack, Stage, Status

Cell = tuple[str, str]  # case and flow


class LightRow(Struct, frozen=True, gc=False):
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
