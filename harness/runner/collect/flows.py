"""Finds a flow by name: among the built-in ones, or in the files beside a case."""

import difflib
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.runner.client.messages import FlowRef
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.imports import FLOWS, Code
from harness.runner.collect.outlines import ImportedElsewhere, Outlines

DEFAULT_FLOWS = ("portable", "xnnpack", "coreml")
_ByName = dict[str, list[tuple[Path, type]]]
_PLAIN = str(FLOWS / "executorch_flow.py"), "Flow"
# A file without this names no flow, and need not be parsed.
_SETS_A_NAME = re.compile(rb"(?:^|[:;])[ \t]*name\s*[:=]", re.M)


@dataclass(frozen=True)
class FlowInfo:
    """What the host knows of a flow, from its source."""

    name: str
    # None where the harness makes no program: for a script's own run, and for a `.pte`.
    ref: FlowRef | None = None
    requires: tuple[str, ...] = ()
    runs_on: str | None = None
    root: Path = FLOWS
    # The nearest built-in flow among itself and its bases, which warms the probe up for it.
    built_in: FlowRef | None = None
    keeps: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    # Those of its `needs_tools` that this machine lacks.
    absent_tools: tuple[str, ...] = ()

    @property
    def own_file(self) -> Path | None:
        """The file, if the flow is a team's own."""
        path = self.ref and Path(self.ref[0])
        return path if path and path.parent != FLOWS else None

    @cached_property
    def code(self) -> Code:
        return CaseFile(Path(self.ref[0]), self.root).code if self.ref else Code((), "", None)


SCRIPT = FlowInfo("script")
PTE = FlowInfo("pte")


class FlowFinder:
    """Knows the flows that the case files of one project can name."""

    def __init__(self, project_root: Path) -> None:
        self._root = project_root
        self._outlines = Outlines(project_root)
        self._base = self._outlines.of(FLOWS / "base.py")["BaseFlow"]
        self._builtin = self._classes_in(FLOWS.glob("*.py"), self._base)
        self._own: dict[tuple[Path, type], _ByName] = {}
        self._described: dict[type, FlowInfo] = {}

    def every(self, case_files: Sequence[Path]) -> list[FlowInfo]:
        own = (self._near(folder, self._base) for folder in {file.parent for file in case_files})
        return [self.find(name, case_files) for name in sorted(set(self._builtin).union(*own))]

    def find(self, name: str, case_files: Iterable[Path] = ()) -> FlowInfo:
        if name in (SCRIPT.name, PTE.name):
            return FlowInfo(name)
        own: _ByName = {}
        for folder in {file.parent for file in case_files}:
            own |= self._near(folder, ImportedElsewhere) | self._near(folder, self._base)
        # A class whose bases are not at hand may well be a model that has a `name`.
        found = [*own.get(name, ()), *self._builtin.get(name, ())]
        found = [pair for pair in found if issubclass(pair[1], self._base)] or found
        if len(found) > 1:
            one, other = (f"{c.__name__} in {file}" for file, c in found[:2])
            other = "a built-in flow" if name in self._builtin else other
            raise UsageError(f"{one} has the name {name!r}, and so has {other}; give it another")
        if not found:
            names = sorted({*self._builtin, *own})
            guess = "".join(
                f" Did you mean {m}?" for m in difflib.get_close_matches(name, names, 1)
            )
            raise UsageError(f"there is no flow {name!r}.{guess} Flows: {', '.join(names)}")
        file, flow = found[0]
        if flow not in self._described:
            self._described[flow] = self._describe(name, file, flow)
        return self._described[flow]

    def _describe(self, name: str, file: Path, flow: type) -> FlowInfo:
        def declared(key: str, kind: Any, form: str, default: object) -> Any:
            if not isinstance(value := getattr(flow, key, default), kind):
                raise UsageError(
                    f"{file}: `{key}` of {flow.__name__} is read without running it, "
                    f"so write it as {form}, with no call"
                )
            return value

        requires, keeps, needs, tools = (
            tuple(declared(key, list | tuple, "a list", ()))
            for key in ("requires", "keeps", "needs", "needs_tools")
        )
        refs = {c: (str(f), c.__name__) for found in self._builtin.values() for f, c in found}
        nearest = next((refs[base] for base in flow.__mro__ if base in refs), None)
        return FlowInfo(
            name,
            ref=(str(file), flow.__name__),
            requires=requires,
            runs_on=declared("runs_on", str | None, "a string", None),
            root=self._root,
            built_in=nearest or _PLAIN,
            keeps=keeps,
            needs=needs,
            absent_tools=tuple(tool for tool in tools if not shutil.which(tool)),
        )

    def _near(self, folder: Path, base: type) -> _ByName:
        """From `folder`, its parents within the project, and `flows/` in each; nearest wins."""
        if (folder, base) not in self._own:
            inside = folder != self._root and folder.is_relative_to(self._root)
            own = self._classes_in([*folder.glob("flows/*.py"), *folder.glob("*.py")], base)
            self._own[folder, base] = (self._near(folder.parent, base) if inside else {}) | own
        return self._own[folder, base]

    def _classes_in(self, files: Iterable[Path], base: type) -> _ByName:
        named: _ByName = {}
        for file in sorted(files):
            if file.is_file() and _SETS_A_NAME.search(file.read_bytes()):
                for flow in self._outlines.of(file).classes():
                    if isinstance(name := vars(flow).get("name"), str) and issubclass(flow, base):
                        named.setdefault(name, []).append((file, flow))
        return named
