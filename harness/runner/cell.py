"""A case and a flow, and the identity that decides whether its outcome is known."""

import ast
import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.digests import digest
from harness.errors import UsageError
from harness.project import BUILTIN
from harness.records import CaseInfo, Stack
from harness.redaction import redact
from harness.runner import source
from harness.runner.casefile import CaseFile, Declaration
from harness.runner.flows import FlowInfo
from harness.runner.probe import PROBE
from harness.runner.tasks import Step

_LONGEST_SOURCE_KEPT = 40_000
_NATIVELY_READ = re.compile(
    r"""\.(safetensors|pt[h2]?|bin|onnx|gguf|so|dylib|h5|png|jpg|wav)['"]"""
)


@dataclass(frozen=True, eq=False)
class Cell:
    case: str
    flow: FlowInfo
    file: CaseFile
    declaration: Declaration
    root: Path
    # What importing a generated file read: path relative to it -> digest.
    import_files: dict[str, str] = field(default_factory=dict)
    # Digests of the local packages that it requires: editing one edits the case.
    local_packages: tuple[str, ...] = ()
    # A `.pte` that an earlier release made of this case, to be run in its place.
    old_file: Path | None = None

    @property
    def name(self) -> tuple[str, str]:
        return self.case, self.flow.name

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.file.header.tags, *self.declaration.tags]))

    @property
    def load(self) -> Step:
        path = str(self.old_file or self.file.path)
        if self.old_file:
            return Step("script", {"action": "old_file", "path": path, "case": self.case})
        if self.file.kind == "cases":
            return Step("load", {"path": path})
        if self.file.kind == "program":
            return Step("script", {"action": "saved_program", "path": path, "case": self.case})
        if self.flow.ref is None:
            return Step("script", {"action": "run", "path": path})
        number = self.declaration.export
        return Step(
            "script", {"action": "capture", "path": path, "number": number, "case": self.case}
        )

    def unmet_need(self, stack: Stack) -> str | None:
        return unmet_need((*self.file.header.needs, *self.declaration.needs), stack, self.file.path)

    @cached_property
    def revision(self) -> str:
        declared = self.declaration
        if self.file.kind == "program":
            code = source.file_digest(self.file.path)
        else:
            code = declared.identity or self.file.definitions.digest(declared.function)
        return digest(
            code,
            [] if declared.identity else _named_files(self.file, declared.function, self.root),
            (*self.file.dependencies, *declared.requires),
            self.local_packages,
            {name: os.environ.get(name) for name in declared.env},
            self.flow.own_file and source.file_digest(self.flow.own_file),
        )

    def reuse_key(self, layer_key: str | None) -> str:
        # An identity keeps the series when the generator is edited, but not the outcome.
        generator = (
            (self.file.definitions.whole, self.import_files) if self.declaration.identity else None
        )
        needs = (self.file.header.needs, self.declaration.needs)
        return digest(probe_digest(), self.name, self.revision, generator, needs, layer_key)

    def info(self, read: Iterable[Path]) -> CaseInfo:
        files = digests_of(read, self.file.path)
        if self.declaration.identity:
            files = {path: value for path, value in files.items() if path not in self.import_files}
        return CaseInfo(
            path=shown_path(self.file.path, self.root),
            source=self._source(),
            tags=self.tags,
            issue=self.declaration.issue,
            revision=self.revision,
            files=files,
        )

    def _source(self) -> str:
        text = self.file.text
        if len(text) > _LONGEST_SOURCE_KEPT:
            for node in self.file.tree.body:
                if isinstance(node, ast.FunctionDef) and node.name == self.declaration.function:
                    text = "\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno])
                    break
        return text[:_LONGEST_SOURCE_KEPT]


def shown_path(path: Path, root: Path) -> str:
    for base in (BUILTIN, root) if path.is_relative_to(BUILTIN / "cases") else (root,):
        if path.is_relative_to(base):
            return path.relative_to(base).as_posix()
    return str(path)


def digests_of(read: Iterable[Path], case_file: Path) -> dict[str, str]:
    return {
        os.path.relpath(path, case_file.parent): source.file_digest(path)
        for path in sorted(set(read) - {case_file})
        # A case may test whether a secret is the name of a file.
        if os.path.lexists(path) or redact(str(path)) == str(path)
    }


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


@functools.cache
def probe_digest() -> str:
    # `repro` takes no part in a verdict.
    own = sorted(file for file in PROBE.rglob("*.py") if not file.is_relative_to(PROBE / "repro"))
    files = [PROBE.parent / "__init__.py", *own]
    return digest([source.file_digest(file) for file in files])


@functools.lru_cache(maxsize=256)
def _named_files(file: CaseFile, function: str | None, root: Path) -> list[tuple[str, str]]:
    """Files that the case's code names. A native loader reads them unobserved."""
    if not _NATIVELY_READ.search(file.text):
        return []
    texts = {t for t in file.definitions.strings(function) if len(t) < 256 and t.isprintable()}
    folders = {file.path.parent, file.path.parent.parent, root}
    # A path is often spelt in parts, as in HERE / "data" / "weights.bin".
    for _ in range(3):
        inner = (folder / text for folder in folders for text in texts if text.strip("./"))
        folders = folders | set(filter(os.path.isdir, inner))
    names = [text for text in texts if _NATIVELY_READ.search(f"{text}'")]
    # Unlike Path's methods, these never raise on a string that is no path at all.
    found = filter(os.path.isfile, {folder / name for folder in folders for name in names})
    return sorted({(path.name, source.file_digest(path)) for path in found})
