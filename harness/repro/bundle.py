"""Gathers the statements that some code needs, from its file and the local modules around it."""

import ast
import graphlib
import re
import textwrap
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from harness.project import PROBE
from harness.repro.facts import Unwritable
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.source import Definition, statements

_PACKAGE = PROBE.parent
_HARNESS_IMPORT = re.compile(r"(from|import) harness\b")
# In place of a line that is taken out, so that the others keep their numbers.
_GONE = "\0"
_Import = ast.Import | ast.ImportFrom
# What takes the place of each name that `harness` exports.
_STAND_INS = {
    "Case": """def Case(model, args=(), **more):
    defaults = {"kwargs": {}, "dynamic_shapes": None, "then": ()}
    return SimpleNamespace(model=model, args=args, **defaults | more)""",
    "Call": """def Call(args=(), kwargs=None, method="forward"):
    return SimpleNamespace(args=args, kwargs=kwargs or {}, method=method)""",
    "Tolerance": "Tolerance = SimpleNamespace",
}


class Module:
    """A local Python file, as the statements at its top level."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # CaseFile takes the `case` decorators out of the tree.
        file = CaseFile(path, path.parent)
        self.text, self.statements = file.text, file.tree.body
        self._used = names_in(file.tree)
        self._hoist_harness_imports()

    def _hoist_harness_imports(self) -> None:
        """At the top they get their stand-ins, like any other. In a function they would stay."""
        for scope in [inner for top in self.statements for inner in [top, *statements(top)]]:
            body = getattr(scope, "body", [])
            imports = (node for node in body if isinstance(node, _Import))
            for node in [node for node in imports if _HARNESS_IMPORT.match(ast.unparse(node))]:
                self.statements.insert(0, node)
                left = " " * node.col_offset + "pass" if len(body) == 1 else _GONE
                for number in range(node.lineno, (node.end_lineno or 0) + 1):
                    self._lines[number - 1] = left if number == node.lineno else _GONE
                body.remove(node)
                body[:] = body or [ast.copy_location(ast.Pass(), node)]

    def source(self, node: ast.stmt) -> str:
        """As its author wrote it, with the comments just above it."""
        lines = self._lines
        if isinstance(node, ast.Pass):
            return "pass"
        first = min([node, *getattr(node, "decorator_list", ())], key=lambda n: n.lineno).lineno - 1
        before = lines[node.lineno - 1].encode()[: node.col_offset]
        after = lines[(node.end_lineno or 1) - 1].encode()[node.end_col_offset :]
        if before.strip() or after.strip().startswith(b";"):
            return ast.unparse(node)
        while first and re.match(r"\s*# (?!///)", lines[first - 1]) and first > self._header:
            first -= 1
        return textwrap.dedent(
            "\n".join(line for line in lines[first : node.end_lineno] if line != _GONE)
        )

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _header(self) -> int:
        return next(i for i, line in enumerate([*self._lines, "."]) if line[:1] not in ("#", ""))

    def has_effect(self, node: ast.stmt) -> bool:
        """Whether it matters even to code that uses none of its names."""
        if isinstance(node, _Import):
            # An import that nothing uses is there to register something.
            return bound_by(node).isdisjoint(self._used) and "harness" not in ast.unparse(node)
        if isinstance(node, Definition):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            return bool(re.search("register|library|impl", decorators))
        if {"case", "__name__"} & names_in(node) or not _has(node, ast.Call):
            return False
        if isinstance(node, ast.Assign) and all(isinstance(t, ast.Name) for t in node.targets):
            # Leaving out a random draw would change the values of later ones.
            return bool(re.search(r"rand|nn\.", ast.unparse(node.value)))
        return isinstance(node, ast.Expr) or not (_has(node, ast.Raise) or _has(node, ast.Starred))


class Bundle:
    """The statements and imports that go into a standalone script."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._modules: dict[Path, Module] = {}
        self._kept: dict[Path, dict[ast.stmt, None]] = {}
        self._uses: dict[Path, set[Path]] = {}
        self._asked: set[tuple[Path, str]] = set()
        # Local modules that were imported whole, whose prefix has to go.
        self._prefixes: set[str] = set()
        self._aliases: dict[Path, list[str]] = {}
        self.imports: set[str] = set()
        self.stand_ins: dict[str, str] = {}

    def module(self, path: Path, statements: list[ast.stmt] | None = None) -> Module:
        """`statements` replace the file's own, and all of them count."""
        if path not in self._modules:
            module = self._modules[path] = Module(path)
            self._kept[path], self._uses[path], self._aliases[path] = {}, set(), []
            module.statements = module.statements if statements is None else statements
            for node in [] if path.is_relative_to(_PACKAGE) else module.statements:
                runs = statements is not None and not isinstance(node, _Import | Definition)
                if runs or module.has_effect(node):
                    self._keep(module, node, bound_by(node))
        return self._modules[path]

    def need(self, module: Module, code: ast.AST) -> None:
        """Keep what `code` uses of `module`."""
        for part in ast.walk(code):
            if isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
                self.need_name(module, part.value.id, part.attr)
        for name in sorted(names_in(code)):
            self.need_name(module, name)

    def need_name(self, module: Module, name: str, attribute: str = "") -> None:
        if (module.path, f"{name}.{attribute}") not in self._asked:
            self._asked.add((module.path, f"{name}.{attribute}"))
            for node in module.statements:
                if name in bound_by(node) or "*" in bound_by(node):
                    self._keep(module, node, {name}, attribute)

    def stand_in(self, name: str) -> None:
        if name not in _STAND_INS:
            raise Unwritable(f"the model's code uses harness.{name}")
        self.imports.add("from types import SimpleNamespace")
        self.stand_ins[name] = _STAND_INS[name]

    def blocks(self) -> list[str]:
        """The kept statements, each module after those that it uses."""
        try:
            order = list(graphlib.TopologicalSorter(self._uses).static_order())
        except graphlib.CycleError:
            raise Unwritable("the local modules import one another") from None
        blocks, owners = list(self.stand_ins.values()), dict[str, Path]()
        for path in order:
            module = self._modules[path]
            blocks += self._aliases[path]
            for node in filter(self._kept[path].__contains__, module.statements):
                for name in bound_by(node):
                    if (other := owners.setdefault(name, path)) != path:
                        raise Unwritable(f"{other.name} and {path.name} both define {name}")
                blocks.append(module.source(node).replace(" -> Case:", ":"))
        return blocks

    def without_prefixes(self, text: str) -> str:
        for prefix in self._prefixes:
            text = re.sub(rf"(?<![\w.\"']){prefix}\.(?=\w)", "", text)
        return text

    def _keep(self, module: Module, node: ast.stmt, names: set[str], attribute: str = "") -> None:
        if isinstance(node, _Import):
            for alias in node.names:
                if alias.name == "*" or _bound_name(alias) in names:
                    self._import(module, node, alias, names, attribute)
        elif node not in self._kept[module.path]:
            self._kept[module.path][node] = None
            if isinstance(node, ast.FunctionDef) and getattr(node.returns, "id", "") == "Case":
                node.returns = None
            self.need(module, node)

    def _import(
        self, module: Module, node: _Import, alias: ast.alias, names: set[str], attribute: str
    ) -> None:
        level, package = (
            (0, "") if isinstance(node, ast.Import) else (node.level, node.module or "")
        )
        if package == "harness":
            for name in names & _STAND_INS.keys() if alias.name == "*" else [alias.name]:
                self.stand_in(name)
        elif whole := self._find(module, f"{package}.{alias.name}", level):
            self._prefixes.add(alias.asname or alias.name)
            if attribute and whole == _PACKAGE / "__init__.py":
                self.stand_in(attribute)
            elif attribute:
                self._borrow(module, whole, attribute)
        elif (package or level) and (home := self._find(module, package, level)):
            for name in names if alias.name == "*" else [alias.name]:
                self._borrow(module, home, name)
            if alias.asname:
                self._aliases[module.path].append(f"{alias.asname} = {alias.name}")
        else:
            start = f"from {package} " if package else ""
            self.imports.add(f"{start}import {ast.unparse(alias)}")

    def _borrow(self, user: Module, path: Path, name: str) -> None:
        self._uses[user.path].add(path)
        self.need_name(self.module(path), name)

    def _find(self, module: Module, dotted: str, level: int) -> Path | None:
        """The file of a module that is the user's or the harness's."""
        parts = list(filter(None, dotted.split(".")))
        roots = [module.path.parents[level - 1]] if level else self._roots
        if parts[:1] == ["harness"]:
            roots = [_PACKAGE.parent]
        for base in (root.joinpath(*parts) for root in roots):
            for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
                if path.is_file() and path != module.path:
                    return path
        return None


def names_in(node: ast.AST) -> set[str]:
    """The names that it may read from its module."""
    found = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    if isinstance(node, ast.FunctionDef) and not _has(node, ast.Global):
        found -= {part.arg for part in node.args.args if not node.args.defaults}
    return found


def bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, _Import):
        return set(map(_bound_name, node.names))
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        # `table[key] = value` is part of making `table`.
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return set().union(*map(names_in, targets))
    if "case" in names_in(node) or "__name__" in names_in(node):
        return set()
    inner = [child for child in ast.walk(node) if isinstance(child, ast.stmt) and child is not node]
    return set().union(*(bound_by(child) for child in inner if isinstance(child, _Binding)))


_Binding = Definition | _Import | ast.Assign


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _has(node: ast.AST, kind: type) -> bool:
    return any(isinstance(part, kind) for part in ast.walk(node))
