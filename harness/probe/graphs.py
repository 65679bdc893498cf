"""Counts what is in exported and lowered programs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from harness.probe import compat

# More operators than this name a model rather than a bug.
FEW = 3
_BOOKKEEPING = ("aten._assert", "aten.sym_", "aten.detach", "aten.lift_fresh")


def operator_name(target: Any) -> str | None:
    """As `aten.gelu`: overloads are renamed between releases. None for `getitem` and the like."""
    schema = getattr(target, "_schema", None)
    name = schema and str(schema.name).replace("::", ".")
    return None if not name or name.startswith(_BOOKKEEPING) else name


def few_operators(names: Collection[str]) -> str:
    return "+".join(sorted(names)) if len(names) <= FEW else ""


def is_quantized(names: Collection[str]) -> bool:
    return any(name.startswith(compat.QUANTIZED_NAMESPACES) for name in names)


def quantizes(node: torch.fx.Node) -> bool:
    return _is_named(node, "quantize_")


def dequantizes(node: torch.fx.Node) -> bool:
    return _is_named(node, "dequantize_")


def _is_named(node: torch.fx.Node, prefix: str) -> bool:
    name = operator_name(node.target) or ""
    return is_quantized([name]) and name.partition(".")[2].startswith(prefix)


def with_float_activations(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """Takes each quantization that is undone at once out of `module`."""
    for node in module.graph.nodes:
        if dequantizes(node) and quantizes(node.args[0]):
            node.replace_all_uses_with(node.args[0].args[0])
    module.recompile()
    return module


def operators_in(programs: Mapping[str, Any]) -> Counter[str]:
    return Counter(name for p in programs.values() for name in operators_of(p.graph_module))


def partitions(programs: Mapping[str, Any]) -> list[Any]:
    """The lowered modules, each of which a delegate runs."""
    return [
        getattr(module, node.target)
        for program in programs.values()
        for module, node in _nodes(program.graph_module)
        if node.op == "get_attr" and hasattr(getattr(module, node.target, None), "backend_id")
    ]


def delegation(programs: Mapping[str, Any]) -> dict[str, Any]:
    originals = {str(i): part.original_module for i, part in enumerate(partitions(programs))}
    return {
        "delegated": operators_in(originals),
        "undelegated": operators_in(programs),
        "partitions": len(originals),
    }


def operators_of(graph_module: torch.fx.GraphModule) -> Iterator[str]:
    for _, node in _nodes(graph_module):
        if node.op == "call_function" and (name := operator_name(node.target)):
            yield name


def _nodes(module: torch.fx.GraphModule) -> Iterator[tuple[torch.fx.GraphModule, torch.fx.Node]]:
    """Includes the branches and bodies of control flow."""
    for node in module.graph.nodes:
        yield module, node
    for child in module.children():
        if isinstance(child, torch.fx.GraphModule):
            yield from _nodes(child)
