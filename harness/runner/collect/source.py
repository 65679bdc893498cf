"""Digests of files. Those of Python source ignore comments and layout."""

import ast
import functools
import hashlib
import tokenize
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.digests import digest
from harness.errors import UsageError

_LARGEST_SOURCE = 20_000_000
Definition = ast.FunctionDef | ast.ClassDef
# With any of these, code can reach a definition without naming it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "modules", "__subclasses__"}


def read(path: Path) -> str:
    if path.stat().st_size > _LARGEST_SOURCE:
        raise UsageError(
            f"{path} is over the limit of {_LARGEST_SOURCE // 10**6} MB for a source file"
        )
    try:
        with tokenize.open(path) as stream:
            return stream.read()
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path}: does not parse: {error}") from None


def parse(path: Path, text: str | None = None) -> ast.Module:
    """`text` stands in for what the file holds."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(read(path) if text is None else text, path)
    except SyntaxError as error:
        raise UsageError(f"{path}:{error.lineno or 1}: does not parse: {error.msg}") from None
    except ValueError as error:
        raise UsageError(f"{path}: does not parse: {error}") from None


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. Several times quicker than `ast.walk`, which visits expressions too."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield child
            yield from statements(child)


def _drop_docstrings(tree: ast.Module) -> None:
    for scope in [tree, *statements(tree)]:
        if isinstance(scope, ast.Module | Definition) and ast.get_docstring(scope) is not None:
            scope.body = scope.body[1:]


class Definitions:
    """A module's statements, and which of them a function can depend on."""

    def __init__(self, tree: ast.Module) -> None:
        _drop_docstrings(tree)
        self._nodes = tree.body
        self._code = [ast.unparse(node) for node in tree.body]
        self._uses = [_names(node) for node in tree.body]
        self._inert: dict[str, list[int]] = {}
        self._on_import: set[int] = set()
        for index, node in enumerate(tree.body):
            if isinstance(node, Definition) and _is_inert(node):
                self._inert.setdefault(node.name, []).append(index)
            else:
                self._on_import.add(index)
        self.whole = digest(self._code)
        # Every name and attribute that its code uses, and every import at any depth.
        self.names: set[str] = set().union(*self._uses)
        self.imports = [n for n in statements(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
        self.calls_eval = "eval" in self.names and any(
            isinstance(node, ast.Name) and node.id == "eval" for node in ast.walk(tree)
        )

    def digest(self, function: str | None) -> str:
        """Of all that runs on import, and of the definitions that it or `function` reach."""
        reached = self._reached(function)
        return self.whole if reached is None else digest([self._code[i] for i in reached])

    def _reached(self, function: str | None) -> list[int] | None:
        """None for all statements."""
        if function is None:
            return None
        reached, seen = set(self._on_import), set()
        pending = {function}.union(*(self._uses[index] for index in reached))
        while pending:
            seen.add(name := pending.pop())
            for index in self._inert.get(name, ()):
                reached.add(index)
                pending |= self._uses[index] - seen
        return None if seen & _REFLECTION else sorted(reached)


def _names(node: ast.AST) -> set[str]:
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    }


def _is_inert(node: ast.stmt) -> bool:
    """Whether it only binds a name, so that code which never uses the name is not affected."""
    if isinstance(node, ast.ClassDef):
        methods_only = all(isinstance(part, ast.FunctionDef | ast.Pass) for part in node.body)
        return methods_only and not node.decorator_list
    return isinstance(node, ast.FunctionDef) and not node.decorator_list


def strings_in(tree: ast.AST) -> Collection[str]:
    return {
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def definitions_in(path: Path) -> Definitions:
    """A file that does not parse counts by its bytes: importing it will say what is wrong."""
    return _definitions_in(path, _version(path))


def file_digest(path: Path) -> str:
    if not path.is_file():
        return "missing"
    if path.suffix == ".py":
        return definitions_in(path).whole
    return bytes_digest(path)


def bytes_digest(path: Path) -> str:
    return _bytes_digest(path, _version(path))


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


@functools.lru_cache(maxsize=1024)
def _definitions_in(path: Path, _version: tuple[int, ...]) -> Definitions:
    try:
        return Definitions(parse(path))
    except UsageError:
        return Definitions(ast.parse(f"unparsed = {bytes_digest(path)!r}"))


@functools.lru_cache(maxsize=4096)
def _bytes_digest(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
