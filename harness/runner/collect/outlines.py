"""A module's classes and constants, worked out from its source and with no call made.

The host cannot import a flow, which needs torch. An outline has real classes with their constant
attributes and nothing else, so imports and inheritance give what they would in Python.
"""

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.runner.collect import source
from harness.runner.collect.imports import module_path, search_path

# The value of an expression that only running it would give.
UNREADABLE: Any = object()


class ImportedElsewhere:
    """Stands for a base class whose source is not at hand."""


class Outlines:
    """Makes one outline for each module, so that a class is the same wherever it is imported."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._made: dict[Path, Outline] = {}

    def of(self, path: Path) -> "Outline":
        """`path` is a module's file or a package's folder."""
        if path not in self._made:
            self._made[path] = Outline(self, path)
        return self._made[path]


class Outline:
    """The names of one module, each worked out when it is first asked for."""

    def __init__(self, outlines: Outlines, path: Path) -> None:
        self._outlines, self._path = outlines, path
        self._file = path / "__init__.py" if path.is_dir() else path
        self._values: dict[str, Any] = {}
        self._body: list[ast.stmt] = []
        # A neighbour that does not parse is no flow. If a cell needs it, its import will say why.
        with contextlib.suppress(UsageError, OSError):
            self._body = source.parse(self._file).body

    def classes(self) -> Iterator[type]:
        defined = (self[node.name] for node in self._body if isinstance(node, ast.ClassDef))
        return (value for value in defined if isinstance(value, type))

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = UNREADABLE  # for imports that go in a circle
            found = (self._binding(node, name) for node in reversed(self._body))
            value = next((value for value in found if value is not UNREADABLE), UNREADABLE)
            is_module = value is UNREADABLE and self._path.is_dir()
            self._values[name] = self._module(name, [self._path]) if is_module else value
        return self._values[name]

    __getattr__ = __getitem__

    def _binding(self, node: ast.stmt, name: str) -> Any:
        match node:
            case ast.ClassDef() if node.name == name:
                return self._class(node)
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    if (alias.asname or alias.name.partition(".")[0]) in (name, "*"):
                        return self._imported(node, alias, name)
        return dict(self._constants([node], name)).get(name, UNREADABLE)

    def _class(self, node: ast.ClassDef) -> Any:
        found = (self._value(base) for base in node.bases)
        bases = dict.fromkeys(b if isinstance(b, type) else ImportedElsewhere for b in found)
        constants = {k: v for k, v in self._constants(node.body) if not k.startswith("__")}
        try:
            return type(node.name, tuple(bases), constants)
        except TypeError:
            return UNREADABLE

    def _constants(self, body: list[ast.stmt], only: str = "") -> Iterator[tuple[str, Any]]:
        for node in body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if value and only in ("", name):
                        yield name, self._value(value)

    def _value(self, expression: ast.expr) -> Any:
        if not any(isinstance(part, ast.Call) for part in ast.walk(expression)):
            with contextlib.suppress(Exception):
                return eval(ast.unparse(expression), {}, self)  # type: ignore[arg-type]
        return UNREADABLE

    def _imported(self, node: ast.Import | ast.ImportFrom, alias: ast.alias, name: str) -> Any:
        folders = search_path(self._file, self._outlines.root)
        parts = alias.name.split(".") if alias.asname else [name]
        if isinstance(node, ast.ImportFrom):
            parts = [*(node.module.split(".") if node.module else ()), *parts]
            folders = [self._file.parents[node.level - 1]] if node.level else folders
        value = self._module(parts[0], folders)
        for part in parts[1:]:
            value = getattr(value, part, UNREADABLE)
        return value

    def _module(self, name: str, folders: list[Path]) -> Any:
        path = module_path(name, folders)
        return self._outlines.of(path) if path else UNREADABLE
