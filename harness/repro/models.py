"""The first half of a script: the user's own code, down to the model and its calls.

Each function gives lines that set `model` and `args`, and those of `kwargs`, `dynamic_shapes`,
`method_dynamic_shapes`, `then` and `export_context` that the case uses.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from harness.repro.bundle import Bundle, Module
from harness.repro.facts import BuilderCall, Facts, Unwritable

_EXPORTS = re.compile(r"_?export(_for_training|_for_inference)?|capture_pre_autograd_graph")
SEED = "torch.manual_seed(0)"


def from_case_file(bundle: Bundle, facts: Facts) -> list[str]:
    if (builder := facts.builder) is None:
        raise Unwritable("the case is generated from values that have no source")
    module = bundle.module(Path(builder.file))
    definitions = [node for node in module.statements if isinstance(node, ast.FunctionDef)]
    for function in [node for node in definitions if node.name == builder.name][-1:]:
        lines = _inlined(bundle, module, function, builder, facts)
        return [SEED, *(lines or _called(bundle, module, builder, facts))]
    raise Unwritable(f"{builder.name} is not a plain function")


def _inlined(
    bundle: Bundle, module: Module, function: ast.FunctionDef, builder: BuilderCall, facts: Facts
) -> list[str] | None:
    """The function's body, if its only `return` is a last `return Case(...)`."""
    *body, last = function.body[1:] if ast.get_docstring(function) else function.body
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
    made = last.value if returns == [last] and isinstance(last, ast.Return) else None
    if not isinstance(made, ast.Call) or not re.fullmatch(
        r"(harness\.)?Case", ast.unparse(made.func)
    ):
        return None
    given = _arguments(made, ["model", "args"])
    if given is None or function.decorator_list or function.args.vararg or function.args.kwarg:
        return None
    parameters = [parameter.arg for parameter in function.args.args]
    defaults = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
    bound = {name: ast.unparse(value) for name, value in defaults.items()}
    bound |= dict(zip(parameters, builder.args, strict=False)) | builder.keywords
    fields = {name: value for name, value in given.items() if name in _fields(facts)}
    for code in [*body, *fields.values(), *defaults.values()]:
        bundle.need(module, code)
    settings = [f"{name} = {value}" for name, value in bound.items()]
    return [*settings, *map(module.source, body), *_assignments(module, fields)]


def _called(bundle: Bundle, module: Module, builder: BuilderCall, facts: Facts) -> list[str]:
    bundle.need_name(module, builder.name)
    arguments = [*builder.args, *(f"{name}={value}" for name, value in builder.keywords.items())]
    lines = [f"built = {builder.name}({', '.join(arguments)})"]
    return lines + [f"{name} = built.{name}" for name in _fields(facts)]


def from_script(bundle: Bundle, path: Path, number: int, facts: Facts) -> list[str]:
    """The script up to its export of that `number`."""
    whole = Module(path)
    tree = ast.Module(whole.statements, [])
    renamed = {
        alias.asname
        for alias in ast.walk(tree)
        if isinstance(alias, ast.alias) and _EXPORTS.fullmatch(alias.name)
    }
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and (_EXPORTS.fullmatch(name := ast.unparse(node.func).split(".")[-1]) or name in renamed)
    ]
    if len(calls) < number:
        raise Unwritable("the script's call to export is not in its own source")
    call = sorted(calls, key=lambda node: (node.lineno, node.col_offset))[number - 1]
    given = _arguments(call, ["model", "args", "kwargs"])
    if given is None:
        raise Unwritable("the script unpacks its arguments to export")
    given = {"model" if name == "mod" else name: value for name, value in given.items()}
    module = bundle.module(path, list(_leading_to(call, whole.statements)))
    fields = {name: value for name, value in given.items() if name in _fields(facts)}
    for value in fields.values():
        bundle.need(module, value)
    lines = _assignments(module, fields)
    # A model with state is called twice.
    return [*lines, "then = [args]"] if "then" in _fields(facts) else lines


def _leading_to(call: ast.Call, body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """What runs before `call`, with the blocks and the `main()` around it opened up."""
    home = next(node for node in body if call in ast.walk(node))
    if isinstance(home, ast.FunctionDef):
        if home.args.args:
            raise Unwritable("the script exports inside a function with parameters")
        # Whatever else is at the top has run by the time that the function is called.
        for node in body:
            if node is not home and not re.search(rf"\b{home.name}\(", ast.unparse(node)):
                yield node
    else:
        yield from (node for node in body[: body.index(home)] if not _only_prints(node))
    if isinstance(home, ast.FunctionDef | ast.With | ast.Try | ast.If):
        inner = (
            getattr(home, "orelse", [])
            if call not in ast.walk(ast.Module(home.body, []))
            else home.body
        )
        if call in ast.walk(ast.Module(inner, [])):
            yield from _leading_to(call, inner)
    elif not isinstance(home, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return):
        raise Unwritable("the script exports inside a loop or a class")


def _only_prints(node: ast.stmt) -> bool:
    """A docstring, or a `print` that calls nothing."""
    calls = [ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)]
    return isinstance(node, ast.Expr) and calls in ([], ["print"])


def _fields(facts: Facts) -> list[str]:
    wanted = {
        "kwargs": facts.made_calls[0].has_kwargs,
        "dynamic_shapes": facts.dynamic,
        "method_dynamic_shapes": bool(facts.dynamic_methods),
        "then": sum(call.derived is None for call in facts.made_calls) > 1,
        "export_context": facts.has_context,
    }
    return ["model", "args", *(name for name, is_used in wanted.items() if is_used)]


def _arguments(call: ast.Call, positional: list[str]) -> dict[str, ast.expr] | None:
    if any(isinstance(a, ast.Starred) for a in call.args) or not all(k.arg for k in call.keywords):
        return None
    named = {str(keyword.arg): keyword.value for keyword in call.keywords}
    return dict(zip(positional, call.args, strict=False)) | named


def _assignments(module: Module, fields: dict[str, ast.expr]) -> list[str]:
    """In the order of evaluation, since each may draw random numbers."""
    lines = []
    for name, value in fields.items():
        text = ast.get_source_segment(module.text, value) or ""
        text = ast.unparse(value) if "\n" in text else text
        if text != name:
            lines.append(f"{name} = {text}")
    return lines if "args" in fields else [*lines, "args = ()"]
