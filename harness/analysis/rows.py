"""The light view of outcomes, for sweeps over a whole history."""

from collections.abc import Hashable

from msgspec import Struct

from harness.records import Stage, Status

Cell = tuple[str, str]  # case and flow


class Row(Struct, frozen=True, gc=False):
    cell: Cell
    status: Status
    stage: Stage
    seconds: float
    max_error: float | None
    reused: bool
    # Stands for all else that a verdict or a change can depend on, within one database.
    mark: Hashable
