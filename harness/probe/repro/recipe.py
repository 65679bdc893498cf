"""Turns a flow's own methods into plain code, so that no recipe is written a second time.

Hooks that are one expression are inlined, the others become functions, and whatever follows from
the case's options is worked out.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import textwrap
from types import ModuleType
from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.flows import BaseFlow
from harness.probe.repro.spelling import Unspellable, spell, try_spell


class RecipeWriter:
    """Writes calls to a flow's hooks as source, and collects what that source needs."""

    def __init__(self, flow: BaseFlow, case: Case) -> None:
        self.flow, self.case = flow, case
        self.imports: list[str] = []
        self.functions: dict[str, str] = {}
        # The file and name of each global that the code uses.
        self.globals: list[tuple[str, str]] = []

    def expression(self, text: str) -> str:
        """`text` as the flow would evaluate it, without `self`."""
        return ast.unparse(_Specializer(self, type(self.flow)).visit(_parse(text)))

    def call(self, name: str, call: ast.Call, classes: tuple[type, ...]) -> ast.expr:
        """What stands in for a call to the method `name` of the first of `classes` to have it."""
        owner, *inherited = [cls for cls in classes if name in vars(cls)]
        definition = self._definition(owner, name)
        parameters = definition.args.args
        if len(parameters) == len(call.args) and not call.keywords:
            given = {p.arg: value for p, value in zip(parameters, call.args, strict=True)}
            match definition.body:
                case [ast.Return(value=ast.expr() as result)]:
                    inlined: ast.expr = _Substitution(given).visit(result)
                    return inlined
            used = _names(definition)
            definition.args.args = [p for p in parameters if p.arg in used]
            definition.args.defaults = []
            call.args = [value for parameter, value in given.items() if parameter in used]
        is_overridden = getattr(type(self.flow), name) is not getattr(owner, name)
        suffix = f"_{len(inherited)}" if is_overridden else ""
        definition.name = f"{name.strip('_')}{suffix}"
        self.functions[definition.name] = ast.unparse(definition)
        return ast.Call(_parse(definition.name), call.args, call.keywords)

    def _definition(self, owner: type, name: str) -> ast.FunctionDef:
        function = vars(owner)[name]
        if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
            raise Unspellable(f"{owner.__name__}.{name} is not a plain method")
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.returns = None
        del definition.args.args[0]
        _Specializer(self, owner).visit(definition)
        while definition.body and isinstance(definition.body[0], (ast.Import, ast.ImportFrom)):
            line = definition.body.pop(0)
            assert isinstance(line, (ast.Import, ast.ImportFrom))
            if {(a.asname or a.name).partition(".")[0] for a in line.names} & _names(definition):
                self.imports.append(ast.unparse(line))
        definition.body = definition.body or [ast.Pass()]
        outer = _names(definition) - set(function.__code__.co_varnames)
        file = function.__code__.co_filename
        self.globals += [(file, used) for used in sorted(outer) if used in function.__globals__]
        return definition


class _Specializer(ast.NodeTransformer):
    """Rewrites a hook's body so that it needs neither its flow nor the harness."""

    def __init__(self, recipe: RecipeWriter, owner: type) -> None:
        self._recipe, self._owner = recipe, owner

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        return _folded(result) if isinstance(result, ast.expr) else result

    def visit_arg(self, node: ast.arg) -> ast.arg:
        # All that a script has of a trial is its exported programs.
        return ast.arg("programs" if node.arg == "trial" else node.arg)

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        return None if ast.unparse(node) == "programs = programs" else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return node.value and self.visit(ast.Assign([node.target], node.value, lineno=node.lineno))

    def visit_Expr(self, node: ast.Expr) -> Any:
        is_talk = isinstance(node.value, ast.Constant) or ast.unparse(node).startswith("channel.")
        return None if is_talk else self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BoolOp(ast.Or(), [ast.List(elts=[ast.Call(), *_]) as first, _]):
                return first
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "trial":
            raise Unspellable("its `export` uses more of the trial than `trial.programs()`")
        # What is left of `self` is the state that its hooks share.
        return ast.Name("flow", node.ctx) if node.id == "self" else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        flow = self._recipe.flow
        match ast.unparse(node).split("."):
            case ["case", "options" | "strict"]:
                return _parse(spell(getattr(self._recipe.case, node.attr)))
            case ["compat", "export"]:
                return _parse("torch.export.export")
            case ["self", name] if hasattr(type(flow), name) and isinstance(node.ctx, ast.Load):
                return _parse(spell(getattr(flow, name)))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        classes = type(self._recipe.flow).__mro__
        match ast.unparse(node.func).split("."):
            case ["self", name] if hasattr(classes[0], name):
                return self._hook(name, node, classes)
            case ["super()", "__init__"] if self._owner.__mro__[1].__init__ is object.__init__:  # type: ignore[misc]
                return _parse("None")
            case ["super()", name]:
                return self._hook(name, node, classes[classes.index(self._owner) + 1 :])
            case ["trial", "programs"]:
                return _parse("programs")
            case ["compat", name] if not node.args:
                if isinstance(module := getattr(compat, name)(), ModuleType):
                    package, _, short = module.__name__.rpartition(".")
                    self._recipe.imports.append(f"from {package} import {short}")
                    return _parse(short)
        self.generic_visit(node)
        if self._owner.__module__.startswith("harness."):
            _drop_defaults(node)
        return node

    def _hook(self, name: str, node: ast.Call, classes: tuple[type, ...]) -> ast.expr:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return self._recipe.call(name, node, classes)


class _Substitution(ast.NodeTransformer):
    """Puts a call's arguments in place of the parameters."""

    def __init__(self, given: dict[str, ast.expr]) -> None:
        self._given = given

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._given.get(node.id, node)


def _drop_defaults(call: ast.Call) -> None:
    """The built-in flows pass None or `**{}` where a person would pass nothing."""
    call.keywords = [
        keyword
        for keyword in call.keywords
        if ast.unparse(keyword.value) != ("None" if keyword.arg else "{}")
    ]


def _folded(node: ast.expr) -> ast.expr:
    computed = (ast.Call, ast.Compare, ast.BoolOp, ast.Subscript)
    if isinstance(node, computed) and _names(node) <= {"str"}:
        # One that raises is in a branch that is not taken.
        with contextlib.suppress(Exception):
            if text := try_spell(eval(ast.unparse(node), {})):
                return _parse(text)
    return node


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
