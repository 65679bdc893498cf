"""Reads what a file declares, without running it."""

import ast
import os
import re
import tomllib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from packaging.utils import canonicalize_name

from harness.analysis.budgets import Budget
from harness.analysis.known import FILE_NAME
from harness.digests import digest
from harness.errors import UsageError
from harness.project import Table, checked
from harness.records import Stack
from harness.runner.client.messages import Step, Transcript
from harness.runner.collect import pasted, source
from harness.runner.collect.imports import Code, code_behind

_INLINE_METADATA = re.compile(r"^# /// script[ \t]*\n((?:#.*\n)+?)# ///[ \t]*$", re.MULTILINE)
_AFTER_NAME = re.compile(r"[^\w.-]")
_TEST = re.compile(r"\bdef test\w*\(|^class Test")
PROGRAMS = (".pt2", ".pte")
_CODE = (".py", ".so", ".dylib")
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=300)]


class _SharedOptions(Table, frozen=True):
    flows: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


class Header(_SharedOptions, frozen=True):
    """`[tool.harness]` in a file's inline metadata. It applies to each of the file's cases."""

    # The author's word that its cases and flows read only their modules and the files beside it.
    self_contained: bool = False
    # Further flows, which only the nightly job runs unasked.
    nightly_flows: tuple[str, ...] = ()


class Declaration(_SharedOptions, frozen=True, kw_only=True, omit_defaults=True):
    """The options of one use of `case`."""

    name: _Name
    variants: tuple[_Name, ...] = ()
    issue: str = ""
    requires: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    measure: bool = False
    budget: Budget = Budget()
    identity: str = ""
    # The decorated function, where it is known; and for a script's case, which export it is.
    function: str | None = None
    export: int | None = None

    @property
    def case_names(self) -> list[str]:
        return [f"{self.name}[{variant}]" for variant in self.variants] or [self.name]


class CaseFile:
    """A file of cases, a plain script or a saved program, in the project at `root`."""

    def __init__(self, path: Path, root: Path, data: Sequence[Path] = ()) -> None:
        self.path = path
        self.root = root
        # The `.ptd` files that were named with a `.pte`.
        self.data = data
        written = "" if path.suffix in PROGRAMS else source.read(path)
        self.text, self.remark, self.tree = pasted.extract(written, path)
        self._spellings = _spellings_of_case(self.tree)
        self.kind: Literal["cases", "script", "program"] = (
            "program"
            if path.suffix in PROGRAMS
            else "cases"
            if self._spellings is not None
            else "script"
        )
        if self.kind == "cases" and self.text != written:
            raise UsageError(f"{path} imports `harness`, so it has to be plain Python")
        self._decorators = self._take_decorators()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def functions(self) -> dict[str, ast.FunctionDef]:
        return {node.name: node for node in self.tree.body if isinstance(node, ast.FunctionDef)}

    @cached_property
    def code(self) -> Code:
        found = code_behind(self.path, self.root, self.definitions)
        if not self.header.self_contained:
            return found
        beside = sorted(path for path in self.path.parent.iterdir() if _is_data(path))
        data = {path.name: source.file_digest(path) for path in beside}
        return Code((*found.files, *beside), digest(found.digest, data), reaches_out=None)

    def inputs(self, transcript: Transcript) -> set[str]:
        """The code and the project's files that a run read, relative to this file.

        One that it also wrote is the case's own state. Caches elsewhere differ between machines.
        """
        folder = self.path.parent
        return {
            os.path.relpath(path, folder)
            for path in map(Path, set(transcript.read) - {*transcript.wrote, str(self.path)})
            if path.suffix in _CODE or path.is_relative_to(self.root) or path.is_relative_to(folder)
        }

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        block = _INLINE_METADATA.search(self.text)
        try:
            return tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])) if block else {}
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{self.path}: the inline metadata is not TOML: {error}") from None

    @cached_property
    def header(self) -> Header:
        tools = checked(self._metadata.get("tool", {}), dict[str, Any], f"{self.path}: tool")
        table = tools.get("harness", {})
        return checked(table, Header, f"{self.path}: [tool.harness]")

    @cached_property
    def dependencies(self) -> tuple[str, ...]:
        listed = self._metadata.get("dependencies", ())
        return checked(listed, tuple[str, ...], f"{self.path}: dependencies")

    def dependencies_on(self, stack: Stack) -> tuple[str, ...]:
        """A script pins the versions that its author had, which are the very ones being varied."""
        if self.kind != "script":
            return self.dependencies
        wanted = [(package_name(text), text) for text in self.dependencies]
        is_for_pytest = self.idle_tests or re.search(r"(?m)^\s*(import|from) pytest\b", self.text)
        if is_for_pytest and "pytest" not in dict(wanted):
            wanted.append(("pytest", "pytest"))
        return tuple(text for name, text in wanted if name not in stack.versions)

    @cached_property
    def never_called(self) -> list[ast.FunctionDef | ast.ClassDef]:
        """A script's definitions that nothing in it mentions, as a test pasted without a runner."""
        mentions = self.definitions.names.__contains__
        if mentions("main") or mentions("run_tests"):
            return []
        defined = (n for n in self.tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
        return [node for node in defined if not mentions(node.name)]

    @cached_property
    def idle_tests(self) -> bool:
        return any(_TEST.search(ast.unparse(node)) for node in self.never_called)

    def script_step(self, action: str, **more: Any) -> Step:
        given = {"path": str(self.path), "source": self.text, "needs_pytest": self.idle_tests}
        return Step("script", {"action": action, **given, **more})

    @cached_property
    def definitions(self) -> source.Definitions:
        return source.Definitions(self.tree)

    @cached_property
    def is_literal(self) -> bool:
        """Whether `declarations` is the whole truth, so that listing needs no stack."""
        calls = [decorator for _, decorator in self._decorators if isinstance(decorator, ast.Call)]
        return (
            self.kind != "script"
            and all(len(_literal_options(call)) == len(call.keywords) for call in calls)
            and self.definitions.names.isdisjoint(s.split(".")[-1] for s in self._spellings or ())
        )

    @cached_property
    def declarations(self) -> list[Declaration]:
        """As far as the decorators' literal arguments tell."""
        if self.kind == "program":
            flows = ("pte",) if self.path.suffix == ".pte" else ()
            return [Declaration(name=self.path.stem, flows=flows)]
        return [
            self.declaration({"name": name, **_literal_options(decorator), "function": name})
            for name, decorator in self._decorators
        ]

    def declaration(self, options: dict[str, Any]) -> Declaration:
        return checked(options, Declaration, f"{self.path}: case {options.get('name')}")

    def _take_decorators(self) -> list[tuple[str, ast.expr]]:
        """Moves them out of the tree: a change of tags or flows is no edit of the case."""
        taken = []
        for node in self.tree.body:
            if isinstance(node, ast.FunctionDef):
                ours = [d for d in node.decorator_list if self._is_case(getattr(d, "func", d))]
                node.decorator_list = [d for d in node.decorator_list if d not in ours]
                taken += [(node.name, decorator) for decorator in ours]
        return taken

    def _is_case(self, node: ast.AST) -> bool:
        return ast.unparse(node) in (self._spellings or ())


def package_name(requirement: str) -> str:
    return canonicalize_name(_AFTER_NAME.split(requirement.strip())[0])


def _is_data(path: Path) -> bool:
    hidden = path.name.startswith(".")
    return path.is_file() and not hidden and path.suffix != ".py" and path.name != FILE_NAME


def _spellings_of_case(tree: ast.Module) -> set[str] | None:
    """None if the file does not import the harness at all."""
    found = []
    for node in source.statements(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "harness":
            found.append({a.asname or "case" for a in node.names if a.name in ("case", "*")})
        elif isinstance(node, ast.Import):
            found += [{f"{a.asname or a.name}.case"} for a in node.names if a.name == "harness"]
    return set().union(*found) if found else None


def _literal_options(decorator: ast.expr) -> dict[str, Any]:
    options = {}
    for keyword in decorator.keywords if isinstance(decorator, ast.Call) else ():
        try:
            value = ast.literal_eval(keyword.value)
        except ValueError:
            continue
        if keyword.arg:
            options[keyword.arg] = value
    return options
