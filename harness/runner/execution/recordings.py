"""What older runtimes gave for shipped files, for the newer ones of a command to be held to."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from harness.analysis.rows import Cell
from harness.digests import digest
from harness.errors import HarnessError
from harness.stacks import Pin, Stacks


class Recordings:
    """The reference is the baseline, or else the oldest of the stacks that can run the file."""

    def __init__(self, stacks: Stacks, run_unseen: Callable[[Pin, Cell], object]) -> None:
        self.baseline: Pin | None = None
        self.pins: Sequence[Pin] = ()
        self._stacks, self._run_unseen = stacks, run_unseen
        self._tried: set[Path] = set()

    def arguments(self, pin: Pin, cell: Cell) -> dict[str, Any]:
        """For the probe: the recording to compare with, or else where to leave its own."""
        for earlier in takewhile(lambda other: other != pin, self._references):
            file = self._file(earlier, cell)
            if not (file.exists() or file in self._tried):
                self._tried.add(file)
                self._run_unseen(earlier, cell)
            if file.exists():
                return {"reference": [earlier.name, str(file)], "record_as": None}
        own = self._file(pin, cell)
        is_wanted = pin in self._references and not own.exists()
        return {"reference": None, "record_as": str(own) if is_wanted else None}

    @cached_property
    def _references(self) -> list[Pin]:
        days = {}
        for pin in self.pins:
            # A stack that cannot be had is reported when its turn comes.
            with suppress(HarnessError):
                days[pin] = self._stacks.identify(pin).day
        older = sorted(days, key=days.__getitem__)[:-1]
        return list(dict.fromkeys([self.baseline, *older] if self.baseline else older))

    def _file(self, pin: Pin, cell: Cell) -> Path:
        return Path(self._folder.name, digest(pin.name, cell))

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="harness-")
