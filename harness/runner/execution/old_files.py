"""Adds a cell for each program that an earlier release made and kept."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec
from packaging.version import Version

from harness.analysis.budgets import Budget
from harness.analysis.old_files import KEEP, OUTSIDE_PROMISE, flow_name, is_promised
from harness.digests import digest
from harness.records import Lane, Stack
from harness.runner.collect import source
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.flows import FlowInfo
from harness.runner.collect.imports import FLOWS
from harness.stacks import Stacks

_REPLAY = str(FLOWS / "old_file.py"), "OldFile"


class OldFiles:
    """They are in `folder`, as `<release>/<case>.<flow>.pte` and `.calls`, and never change."""

    def __init__(self, folder: Path, stack: Stack, stacks: Stacks) -> None:
        self._folder = folder
        self._stack = stack
        self._stacks = stacks

    def to_keep(self, cell: CellPlan) -> Path | None:
        """Where the cell's program should go, if it is a chosen one that is not there yet."""
        if KEEP not in cell.tags or cell.old_file or self._stack.lane != Lane.RELEASE:
            return None
        path = self._path(self._stack.name, cell)
        return None if path.with_suffix(".calls").exists() else path

    def with_replays(self, cells: Iterable[CellPlan]) -> Iterator[CellPlan]:
        for cell in cells:
            yield cell
            if KEEP in cell.tags and "executorch" in self._stack.versions:
                yield from self._replays(cell, self._stack.versions["executorch"])

    def _replays(self, cell: CellPlan, runtime: str) -> Iterator[CellPlan]:
        for producer in sorted(folder.name for folder in self._folder.glob("[0-9]*.*.*")):
            path = self._path(producer, cell)
            files = [path, path.with_suffix(".calls")]
            if Version(producer) < Version(Version(runtime).base_version) and files[1].exists():
                releases = [str(version) for version in self._stacks.releases.of("executorch")]
                outside = () if is_promised(producer, runtime, releases) else (OUTSIDE_PROMISE,)
                declaration = msgspec.structs.replace(
                    cell.declaration,
                    identity=digest([source.file_digest(file) for file in files]),
                    # It held when the file was made.
                    budget=Budget(),
                    tags=(*cell.declaration.tags, *outside),
                )
                flow = FlowInfo(flow_name(cell.flow.name, producer), _REPLAY)
                yield dataclasses.replace(cell, flow=flow, declaration=declaration, old_file=path)

    def _path(self, producer: str, cell: CellPlan) -> Path:
        return self._folder / producer / f"{quote('.'.join(cell.name), safe='[]')}.pte"
