"""Describes the exported graph to the host, with eager's value at every node.

With those values, any part of the graph is a model of its own. See harness.repro.graph.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import operator
from pathlib import Path
from typing import Any

import torch

from harness.probe import graphs, sizes, values
from harness.probe.comparison.eager import inference
from harness.probe.repro.spelling import Spelled, export_switches, spell, spell_tensor, try_spell
from harness.probe.trial import Trial


def record(trial: Trial, last_call: int | None, folder: Path) -> None:
    """Write graph.json, and a file for each tensor of the calls up to `last_call`."""
    case, programs = trial.case, trial.programs()
    calls = trial.eager.calls[: None if last_call is None else last_call + 1]
    method = "forward" if last_call is None else calls[-1].method
    program = programs[method]
    # Without in-place operators, a cut never turns a temporary into an input that is written to.
    with contextlib.suppress(Exception):
        program = program.run_decompositions({})
    recorder = _Recorder(program.module(), folder)
    for call in (values.copy_call(call) for call in calls if call.method == method):
        inputs = program.call_spec.in_spec.flatten_up_to((call.args, dict(call.kwargs)))
        with inference():
            recorder.run(*inputs, enable_io_processing=False)
    *nodes, output = recorder.module.graph.nodes
    returned = torch.utils._pytree.tree_leaves(output.args)
    graph = {
        "nodes": [_describe(node, recorder, program) for node in nodes if node.op != "call_module"],
        "outputs": [getattr(node, "name", "") for node in returned],
        "output_paths": list(trial.eager.answers[len(calls) - 1]),
        "calls": sum(call.method == method for call in calls),
        "switches": export_switches(case),
        "strict": case.strict,
        "options": try_spell(dict(case.options)) or "{}",
        "tolerance": case.tolerance and dataclasses.astuple(case.tolerance),
    }
    (folder / "graph.json").write_text(json.dumps(graph), encoding="utf-8")


class _Recorder(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph, and saves the value of each node."""

    def __init__(self, module: torch.fx.GraphModule, folder: Path) -> None:
        super().__init__(module)
        self._folder = folder
        self.seen: dict[str, list[dict[str, Any]]] = {node.name: [] for node in module.graph.nodes}
        self.kinds: dict[str, str] = {}

    def call_module(self, *_: Any) -> None:
        """The only module is export's guards, and the calls are known to pass them."""

    def run_node(self, node: torch.fx.Node) -> Any:
        value = super().run_node(node)
        seen = self.seen[node.name]
        self.kinds[node.name] = _kind(node, value)
        if isinstance(value, (bool, int, float, str)) or value is None:
            seen.append({"literal": spell(value)})
        elif isinstance(value, torch.Tensor) and not (seen and node.op == "get_attr"):
            name = f"{node.name}-{len(seen) + 1}.pt" if seen else f"{node.name}.pt"
            # The layout of a temporary is the compiler's business; that of an input is not.
            is_temporary = node.op == "call_function"
            layout = torch.contiguous_format if is_temporary else torch.preserve_format
            tensor = value.detach().clone(memory_format=layout)
            torch.save(tensor, self._folder / name)
            seen.append({"file": name, **_spellings(tensor)})
        return value


def _kind(node: torch.fx.Node, value: Any) -> str:
    if node.op == "get_attr":
        if not isinstance(value, torch.Tensor):
            return "opaque"
        is_parameter = isinstance(value, torch.nn.Parameter) and value.is_floating_point()
        return "parameter" if is_parameter else "buffer"
    if not values.tensors_in(value):
        return "scalar"
    if node.op == "placeholder":
        return "input"
    if node.target is operator.getitem:
        return "item"
    return "operator" if hasattr(node.target, "_schema") else "opaque"


def _describe(node: torch.fx.Node, recorder: _Recorder, program: Any) -> dict[str, Any]:
    kind = recorder.kinds[node.name]
    code = _code(node) if node.op == "call_function" else None
    return {
        "name": node.name,
        "kind": "opaque" if kind == "operator" and code is None else kind,
        "code": code or "",
        "operator": graphs.operator_name(node.target) or "",
        "uses": [used.name for used in node.all_input_nodes],
        "mutates": bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False)),
        "values": recorder.seen[node.name],
        "dims": _dynamic_dims(node, program),
        "attribute": node.target.replace(".", "_") if node.op == "get_attr" else "",
    }


def _code(node: torch.fx.Node) -> str | None:
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lambda used: Spelled(used.name))
    if node.target is operator.getitem:
        return f"{args[0]}[{args[1]}]"
    parts = [try_spell(arg) for arg in args]
    parts += [(text := try_spell(value)) and f"{name}={text}" for name, value in kwargs.items()]
    if None in parts:
        return None
    if hasattr(node.target, "_schema"):
        function = f"torch.ops.{node.target}"
    else:
        function = f"{node.target.__module__.lstrip('_')}.{node.target.__name__}"
    return f"{function}({', '.join(filter(None, parts))})"


def _dynamic_dims(node: torch.fx.Node, program: Any) -> list[dict[str, Any]]:
    dims = []
    for index, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
        line = None if isinstance(size, int) else sizes.as_line(size.node.expr)
        if line and (bounds := program.range_constraints.get(line[0])):
            symbol, slope, offset = line
            limits = f"min={bounds.lower}" + (
                f", max={bounds.upper}" if bounds.upper < 2**31 else ""
            )
            code = f"{symbol}" if slope == 1 else f"{slope} * {symbol}"
            code += f" + {offset}" if offset else ""
            definition = f'{symbol} = torch.export.Dim("{symbol}", {limits})'
            dims.append({"index": index, "code": code, "definition": definition})
    return dims


def _spellings(tensor: torch.Tensor) -> dict[str, Any]:
    """Source that gives this very tensor if it is small, and for one like it of any `{shape}`."""
    found = {"literal": spell_tensor(tensor) or "", "shape": list(tensor.shape)}
    layout = ""
    if not tensor.is_contiguous():
        if not tensor.is_contiguous(memory_format=torch.channels_last):
            return found
        layout = ".contiguous(memory_format=torch.channels_last)"
    if not tensor.numel() or tensor.is_complex() or not bool(tensor.isfinite().all()):
        return found
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    if tensor.is_floating_point():
        low, high = (float(f"{float(end):.2g}") for end in (tensor.min(), tensor.max()))
        filling = f"uniform_({low}, {high})"
    else:
        filling = f"random_({int(tensor.min())}, {int(tensor.max()) + 1})"
    return found | {"similar": f"torch.empty({{shape}}{dtype}).{filling}{layout}"}
