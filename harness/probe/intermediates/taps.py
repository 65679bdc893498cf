"""Makes the values inside an exported program into its outputs."""

from __future__ import annotations

import contextlib
import copy
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from harness.probe import graphs, values

# A quantized kernel applies these before it rounds.
_FUSED = ("aten.relu", "aten.hardtanh", "aten.relu6", "aten.clamp")
_COPIES = ("aten.clone", "aten._to_copy", "aten.dropout", "aten.type_as")


def tappable(program: Any) -> list[Node]:
    """The computed tensors that lead to an output, and that a backend would hold too. In order."""
    specs = program.graph_signature.input_specs
    weights = {spec.arg.name for spec in specs if spec.kind.name in ("PARAMETER", "BUFFER")}
    nodes = list(program.graph.nodes)
    # A backend packs a weight, with whatever is computed from it alone.
    for node in nodes:
        sources = node.all_input_nodes
        if sources and not _writes(node) and all(source.name in weights for source in sources):
            weights.add(node.name)
    needed = set()
    for node in reversed(nodes):
        if node.op == "output" or _writes(node) or node in needed:
            needed.update([node, *node.all_input_nodes])
    return [
        node
        for node in nodes
        if node in needed
        and node.op == "call_function"
        and node.name not in weights
        and isinstance(node.meta.get("val"), torch.Tensor)
        and not _changes_nothing(node)
        and not _is_inside_quantized_kernel(node)
    ]


def operator_behind(node: Node) -> str:
    """Such as `aten.add`, also for `add_`. Empty for control flow."""
    if graphs.dequantizes(node) and graphs.quantizes(node.args[0]):
        node = node.args[0].args[0]
        is_fused = _name(node) in _FUSED and _is_inside_quantized_kernel(node.args[0])
        node = node.args[0] if is_fused else node
    return _name(node.args[0] if node.target is operator.getitem else node)


def elements(node: Node) -> int:
    """At the example's size, or 1 for each dimension that depends on data."""
    sizes = node.meta["val"].shape
    return math.prod(size if isinstance(size, int) else size.node.hint or 1 for size in sizes)


def functional(program: Any) -> Any:
    """With no operator that writes to its argument, so that each node has one value."""
    # Where that cannot be had, a node that is written to gives its last value.
    with contextlib.suppress(Exception):
        if any(map(_writes, program.graph.nodes)):
            return program.run_decompositions({})
    return program


def with_taps(program: Any, names: Sequence[str]) -> Any:
    """A copy that returns a list of the values of these nodes."""
    from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
    from torch.utils._pytree import tree_structure

    # A copy may rename nodes.
    positions = {node.name: index for index, node in enumerate(program.graph.nodes)}
    program = copy.deepcopy(program)
    nodes, specs = list(program.graph.nodes), program.graph_signature.output_specs
    # The outputs that update state come first, and stay.
    specs[:] = [spec for spec in specs if spec.kind != OutputKind.USER_OUTPUT]
    outputs = list(nodes[-1].args[0][: len(specs)])
    for name in names:
        node = nodes[positions[name]]
        if "dequantize" in str(node.target):
            # A backend expects each user of a quantized value to dequantize it for itself.
            with program.graph.inserting_after(node):
                node = program.graph.node_copy(node)
        outputs.append(node)
        specs.append(OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None))
    nodes[-1].args = (tuple(outputs),)
    program.module_call_graph[0].signature.out_spec = tree_structure(list(names))
    program.graph_module.recompile()
    return program


def is_alias(node: Node) -> bool:
    """Whether it is a view of an argument, or an argument that was written to."""
    source = node.args[0] if node.target is operator.getitem else node
    schema = getattr(source.target, "_schema", None)
    return schema is not None and any(value.alias_info for value in schema.returns)


def _changes_nothing(node: Node) -> bool:
    """A backend drops such a node, and may then refuse to return one value twice."""
    if _writes(node) or not (is_alias(node) or _name(node) in _COPIES):
        return False
    own, source = node.meta["val"], node.args[0].meta.get("val")
    # As text, since comparing dynamic sizes would add guards.
    layouts = {str((t.dtype, t.shape, t.stride())) for t in values.tensors_in([own, source])}
    return len(layouts) == 1


def _is_inside_quantized_kernel(node: Node) -> bool:
    """Of all that is around a quantized kernel, only a result with a fixed scale can be tapped."""
    if graphs.dequantizes(node):
        source = node.args[0]
        if not (graphs.quantizes(source) and _has_fixed_scale(source)):
            return True
        return source.args[0].op == "placeholder" or next(iter(source.users)) is not node
    source = node.args[0] if node.target is operator.getitem else node
    if graphs.is_quantized([_name(source)]) or any(map(graphs.dequantizes, node.users)):
        return True
    return any(
        (graphs.quantizes(user) and _has_fixed_scale(user))
        or (_name(user) in _FUSED and _is_inside_quantized_kernel(user))
        for user in node.users
    )


def _has_fixed_scale(quantization: Node) -> bool:
    return len(quantization.all_input_nodes) == 1


def _name(node: Node) -> str:
    return (graphs.operator_name(node.target) or "").removesuffix("_")


def _writes(node: Node) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))
