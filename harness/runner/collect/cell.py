"""A case on a flow, and the identity under which its outcomes are stored."""

import ast
import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.analysis.rows import Cell
from harness.digests import digest
from harness.errors import UsageError
from harness.project import BUILTIN, PROBE
from harness.records import CaseInfo, Stack
from harness.redaction import redact
from harness.runner.client.messages import Step, Transcript
from harness.runner.collect import source
from harness.runner.collect.casefile import CaseFile, Declaration
from harness.runner.collect.flows import PTE, FlowInfo
from harness.stacks import Layer

_LONGEST_SOURCE_KEPT = 40_000
_WORK = re.compile(r"\bdef main\(|\b(export\w*|to_edge\w*|compile)\(")


@dataclass(frozen=True, eq=False)
class CellPlan:
    """One case on one flow, with what it needs on one stack."""

    case: str
    flow: FlowInfo
    file: CaseFile
    declaration: Declaration
    # What importing a generated file read, relative to it.
    read_on_import: frozenset[str] = frozenset()
    # A `.pte` that an earlier release made of this case, to be run in its place.
    old_file: Path | None = None
    # What its requirements add to the stack.
    layer: Layer | None = None
    # Set if the outcome follows without running anything.
    foregone: Transcript | None = None

    @property
    def name(self) -> Cell:
        return self.case, self.flow.name

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.file.header.tags, *self.declaration.tags]))

    @property
    def needs(self) -> tuple[str, ...]:
        return *self.file.header.needs, *self.declaration.needs

    @property
    def load(self) -> Step:
        path = str(self.old_file or self.file.path)
        if self.old_file:
            return Step("script", {"action": "old_file", "path": path, "case": self.case})
        if self.flow == PTE:
            data = list(map(str, self.file.data))
            return Step("pte", {"path": path, "case": self.case, "data": data})
        if self.file.kind == "cases":
            return Step("load", {"path": path})
        if self.file.kind == "program":
            return Step("script", {"action": "saved_program", "path": path, "case": self.case})
        if self.flow.ref is None:
            idle = [node.name for node in self.file.never_called if _WORK.search(ast.unparse(node))]
            never_called = idle[0] if idle and not self.file.idle_tests else None
            return self.file.script_step(
                "run_watched", never_called=never_called, remark=self.file.remark
            )
        return self.file.script_step("capture", number=self.declaration.export, case=self.case)

    @cached_property
    def revision(self) -> str:
        """What tells readers of the history that the case was edited. Reuse asks for more."""
        declared = self.declaration
        if self.file.kind == "program":
            code = source.file_digest(self.file.path)
        else:
            code = declared.identity or self.file.definitions.digest(declared.function)
        packages = self.layer.packages if self.layer else ()
        return digest(
            code,
            [],  # Revisions are stored, so the parts keep their places.
            (*self.file.dependencies, *declared.requires),
            [package.wheel.contents for package in packages if package.wheel],
            {name: os.environ.get(name) for name in declared.env},
            self.flow.own_file and source.file_digest(self.flow.own_file),
        )

    def info(self, transcript: Transcript) -> CaseInfo:
        read = self.file.inputs(transcript)
        # An identity keeps a generated case the same when its generator's files are edited.
        read -= self.read_on_import if self.declaration.identity else set()
        return CaseInfo(
            path=shown_path(self.file.path, self.file.root),
            source=self._source(),
            tags=self.tags,
            issue=_redacted(self.declaration.issue),
            revision=self.revision,
            files={name: source.file_digest(self.file.path.parent / name) for name in sorted(read)},
        )

    def _source(self) -> str:
        text = self.file.text
        if len(text) > _LONGEST_SOURCE_KEPT:
            node: ast.FunctionDef | None = self.file.functions.get(self.declaration.function or "")
            text = "\n".join(self.file.lines[node.lineno - 1 : node.end_lineno]) if node else text
        return _redacted(text, self.declaration.env)[:_LONGEST_SOURCE_KEPT]


def shown_path(path: Path, root: Path) -> str:
    for base in (BUILTIN, root) if path.is_relative_to(BUILTIN / "cases") else (root,):
        if path.is_relative_to(base):
            return path.relative_to(base).as_posix()
    return str(path)


def unmet_need(needs: Iterable[str], stack: Stack, where: Path) -> str | None:
    for need in needs:
        try:
            wanted = _requirement(need)
        except InvalidRequirement:
            raise UsageError(
                f"{where}: needs {need!r} is not of the form executorch>=1.0"
            ) from None
        version = stack.versions.get(canonicalize_name(wanted.name))
        # A nightly already has what its coming release will have.
        if version is None or Version(version).base_version not in wanted.specifier:
            return f"needs {need}, and this stack has {version or 'none'}"
    return None


_requirement = functools.cache(Requirement)
# A file's cases share its text.
_redacted = functools.lru_cache(redact)


@functools.cache
def probe_digest() -> str:
    """Each flow has a digest of its own, and `repro` takes no part in a verdict."""
    own = [file for file in PROBE.rglob("*.py") if file.parent.name not in ("flows", "repro")]
    # By their bytes: parsing them all would add a quarter of a second to every run.
    return digest([source.bytes_digest(f) for f in [PROBE.parent / "__init__.py", *sorted(own)]])
