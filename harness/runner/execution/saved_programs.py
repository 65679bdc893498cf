"""The programs that a command keeps until it has measured them."""

import tempfile
from functools import cached_property
from pathlib import Path

from harness.analysis.rows import Cell
from harness.digests import digest
from harness.records import Stack
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.flows import SCRIPT


class SavedPrograms:
    """Says which cells are to be measured, and where each leaves its program if it passes."""

    def __init__(self, everything: bool) -> None:
        self.everything = everything

    def wants(self, cell: CellPlan) -> bool:
        asks = cell.declaration.measure or cell.declaration.budget.needs_measuring
        return (self.everything or asks) and cell.flow != SCRIPT and not cell.old_file

    def path(self, stack: Stack, cell: Cell) -> Path:
        return Path(self._folder.name, f"{digest(stack.key, cell)}.pte")

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="harness-")
