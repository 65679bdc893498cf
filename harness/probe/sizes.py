"""Derives calls at the least, the greatest and an odd size of a program's dynamic dimensions."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import values

# A declared maximum is lowered until the inputs hold at most this many elements, or
# this multiple of the example's.
_ELEMENTS = 2**14
_GROWTH = 4
_LONGEST = 1024


def other_sizes(program: torch.export.ExportedProgram, calls: list[Call]) -> list[Call]:
    """Calls made from the example, at sizes that `calls` lack."""
    example = calls[0]
    leaves, structure = pytree.tree_flatten((example.args, dict(example.kwargs)))
    shapes = symbolic_shapes(program, leaves)
    known = {describe(call) for call in calls}
    derived = []
    for sizes in _choices(program, leaves, shapes):
        resized = list(leaves)
        for index, shape in shapes.items():
            resized[index] = _resize(leaves[index], _evaluate(shape, sizes))
        args, kwargs = pytree.tree_unflatten(resized, structure)
        call = dataclasses.replace(example, args=args, kwargs=kwargs)
        if describe(call) not in known:
            known.add(describe(call))
            derived.append(call)
    return derived


def by_position(shapes: Any, model: torch.nn.Module, example: Call) -> Any:
    """A ShapesCollection knows tensors by identity, which the copies that are exported lack."""
    if hasattr(shapes, "dynamic_shapes"):
        return shapes.dynamic_shapes(model, example.args, dict(example.kwargs))
    return shapes


def for_variadic(shapes: Any, method: Callable[..., Any], example: Call) -> Any:
    """A method's dynamic shapes, regrouped for a wrapper that takes `*args, **kwargs`."""
    if not isinstance(shapes, (dict, list, tuple)):
        return shapes
    positional = list(inspect.signature(method).parameters)[: len(example.args)]
    if not isinstance(shapes, dict):
        shapes = dict(zip([*positional, *example.kwargs], shapes, strict=False))
    grouped = {
        "args": tuple(shapes.get(name) for name in positional),
        "kwargs": {name: shapes.get(name) for name in example.kwargs},
    }
    return {name: group for name, group in grouped.items() if group}


def for_captured(shapes: Any, forward: Callable[..., Any], example: Call) -> Any:
    """`forward`'s dynamic shapes, for its exported module, which spells `*args, **kwargs` out."""
    if not isinstance(shapes, (dict, list, tuple)):
        return shapes
    signature = inspect.signature(forward)
    given = signature.bind(*example.args, **example.kwargs)
    if not isinstance(shapes, dict):
        shapes = dict(zip(given.arguments, shapes, strict=False))
    positional, named = list[Any](), dict(shapes)
    for name, value in given.arguments.items():
        kind, shape = signature.parameters[name].kind, shapes.get(name)
        if kind is inspect.Parameter.VAR_POSITIONAL:
            positional += shape or [None] * len(value)
        elif kind is inspect.Parameter.VAR_KEYWORD:
            named |= shape or {}
        elif name not in example.kwargs:
            positional.append(shape)
    return (*positional, *(named.get(name) for name in example.kwargs))


def describe(call: Call) -> str:
    return ", ".join(str(list(t.shape)) for t in values.tensors_in(values.inputs_of(call)))


def symbolic_shapes(program: Any, leaves: list[Any]) -> dict[int, list[Any]]:
    """Position among the inputs -> an int or a sympy expression for each dimension."""
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    inputs = [
        node
        for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True)
        if spec.kind.name == "USER_INPUT"
    ]
    return {
        index: [
            size if isinstance(size, int) else size.node.expr for size in node.meta["val"].shape
        ]
        for index, (node, leaf) in enumerate(zip(inputs, leaves, strict=False))
        if isinstance(leaf, torch.Tensor)
    }


def _choices(program: Any, leaves: list[Any], shapes: dict[int, list[Any]]) -> list[dict[Any, int]]:
    example = _example_sizes(leaves, shapes)
    least, most = dict(example), dict(example)
    for symbol, size in example.items():
        if bounds := program.range_constraints.get(symbol):
            least[symbol] = max(int(bounds.lower), 1)
            # Without a maximum, ExecuTorch plans memory for the example and promises no more.
            if bounds.upper < 2**31:
                most[symbol] = min(int(bounds.upper), max(_LONGEST, size))

    def elements(sizes: dict[Any, int]) -> int:
        return sum(math.prod(_evaluate(shape, sizes)) for shape in shapes.values())

    while elements(most) > max(_ELEMENTS, _GROWTH * elements(example)):
        most = {symbol: (size + example[symbol]) // 2 for symbol, size in most.items()}
    # An odd size is no multiple of any vector width, so a kernel must handle a remainder.
    middle = {s: min((least[s] + most[s]) // 2 | 1, most[s]) for s in example}
    return [least, middle, most]


def as_line(size: Any) -> tuple[Any, int, int] | None:
    """A dynamic size as its root symbol, slope and offset; export allows no other form."""
    symbols: set[Any] = getattr(size, "free_symbols", set())
    if len(symbols) != 1:
        return None
    (symbol,) = symbols
    offset = int(size.subs({symbol: 0}))
    slope = int(size.subs({symbol: 1})) - offset
    return (symbol, slope, offset) if size == slope * symbol + offset else None


def _example_sizes(leaves: list[Any], shapes: dict[int, list[Any]]) -> dict[Any, int]:
    sizes = {}
    for index, shape in shapes.items():
        for expression, size in zip(shape, leaves[index].shape, strict=True):
            if line := as_line(expression):
                symbol, slope, offset = line
                sizes[symbol] = (size - offset) // slope
    return sizes


def _evaluate(shape: list[Any], sizes: dict[Any, int]) -> list[int]:
    return [size if isinstance(size, int) else int(size.subs(sizes)) for size in shape]


def _resize(tensor: torch.Tensor, shape: list[int]) -> torch.Tensor:
    """Cuts or repeats the example, so that indices and masks stay in range."""
    if list(tensor.shape) == shape:
        return tensor
    resized = tensor.detach()
    for dim, (old, new) in enumerate(zip(tensor.shape, shape, strict=True)):
        positions = torch.arange(new)
        resized = resized.index_select(dim, positions % max(old, 1)) if new != old else resized
        if new > old and tensor.is_floating_point():
            # Equal repeats would hide a kernel that reads the wrong row.
            fading = 1 - (positions // old) / (2 * math.ceil(new / old))
            resized = resized * fading.to(tensor.dtype).view(-1, *[1] * (len(shape) - dim - 1))
    return torch.empty_permuted(shape, tensor.dim_order(), dtype=tensor.dtype).copy_(resized)
