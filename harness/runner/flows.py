"""Finds a flow by name: among the built-in ones, or in the files beside a case."""

import ast
import difflib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UsageError
from harness.runner import source
from harness.runner.probe import PROBE
from harness.runner.tasks import FlowRef

DEFAULT_FLOWS = ("portable", "xnnpack", "coreml")


@dataclass(frozen=True)
class FlowInfo:
    name: str
    # None for a script's own run.
    ref: FlowRef | None = None
    requires: tuple[str, ...] = ()

    @property
    def own_file(self) -> Path | None:
        """The file, if the flow is a team's own."""
        path = self.ref and Path(self.ref.path)
        return path if path and not path.is_relative_to(PROBE) else None


SCRIPT = FlowInfo("script")


class FlowFinder:
    def __init__(self, project_root: Path) -> None:
        self._root = project_root
        self._own: dict[Path, dict[str, FlowInfo]] = {}

    def find(self, name: str, case_files: Iterable[Path]) -> FlowInfo:
        if name in builtin_flows():
            return builtin_flows()[name]
        flows = dict(builtin_flows())
        for folder in {file.parent for file in case_files}:
            flows |= self._near(folder)
        if name not in flows:
            guess = "".join(
                f" Did you mean {m}?" for m in difflib.get_close_matches(name, flows, 1)
            )
            raise UsageError(f"there is no flow {name!r}.{guess} Flows: {', '.join(sorted(flows))}")
        return flows[name]

    def _near(self, folder: Path) -> dict[str, FlowInfo]:
        """From `folder`, its parents within the project, and `flows/` in each; nearest wins."""
        if folder not in self._own:
            inside = folder != self._root and folder.is_relative_to(self._root)
            files = [*folder.glob("flows/*.py"), *folder.glob("*.py")]
            own = _flows_in(
                file for file in files if file.is_file() and b"harness.probe" in file.read_bytes()
            )
            self._own[folder] = (self._near(folder.parent) if inside else {}) | own
        return self._own[folder]


@functools.cache
def builtin_flows() -> dict[str, FlowInfo]:
    return _flows_in((PROBE / "flows").glob("*.py")) | {SCRIPT.name: SCRIPT}


def _flows_in(files: Iterable[Path]) -> dict[str, FlowInfo]:
    flows = {}
    for file in files:
        for node in source.parse(file).body:
            if isinstance(node, ast.ClassDef) and node.bases:
                literals = dict(_class_literals(node))
                if isinstance(name := literals.get("name"), str):
                    requires = literals.get("requires")
                    listed = tuple(requires) if isinstance(requires, list | tuple) else ()
                    flows[name] = FlowInfo(name, FlowRef(str(file), node.name), listed)
    return flows


def _class_literals(definition: ast.ClassDef) -> Iterator[tuple[str, object]]:
    for node in definition.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            try:
                yield ast.unparse(target), ast.literal_eval(node.value)
            except ValueError:
                continue
