"""Finds the values inside a program that its outputs hardly depend on."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch.fx import Node
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import graphs, values
from harness.probe.comparison import Judge
from harness.probe.comparison.rounding import Noise
from harness.probe.intermediates import taps

_MOST_TAPS = 32
_CASTS = ("aten.to", "aten._to_copy")
_LAYERS = ("aten.conv", "aten.linear", "aten.matmul", "aten.mm", "aten.bmm", "aten.addmm")


def find(program: Any, call: Call, judge: Judge) -> list[Node]:
    """A few values that, as outputs, would show what the outputs of `call` do not.

    A value is hidden if it loses half its digits on the way to the outputs.
    """
    nodes = taps.tappable(program)
    floats = [n for n in nodes if n.meta["val"].is_floating_point() and not taps.is_alias(n)]
    watched = [node for node in floats if any(user.op != "output" for user in node.users)]
    if not watched:
        return []
    # int8 has the digits of bfloat16.
    dtypes = [judge.precision, torch.bfloat16 if judge.quantized else None]
    dtypes += [node.meta["val"].dtype for node in floats]
    least = math.sqrt(max(torch.finfo(dtype).eps for dtype in dtypes if dtype))
    effects = _Sensitivity(program, watched).of(call)
    hidden = {node for node, effect in effects.items() if effect < least}
    # Not each one, since a tap keeps a backend from fusing the operators around it.
    ends = [node for node in watched if node in hidden and _ends_a_layer(node, hidden, effects)]
    return ends[:: max(math.ceil(len(ends) / _MOST_TAPS), 1)]


def _ends_a_layer(node: Node, hidden: set[Node], effects: dict[Node, float]) -> bool:
    """Whether it goes into another layer, or into the part of the model that is not hidden."""
    users, passed = list(node.users), set()
    while users:
        user = users.pop()
        if user.op == "output" or taps.operator_behind(user).startswith(_LAYERS):
            return True
        if user in effects:
            if user not in hidden:
                return True
        elif user not in passed:
            passed.add(user)
            users += user.users
    return False


class _Sensitivity(torch.fx.Interpreter):  # type: ignore[misc]
    """Learns from one backward pass how much of a change in each watched value is seen."""

    def __init__(self, program: Any, watched: list[Node]) -> None:
        super().__init__(program.graph_module)
        self._program, self._watched = program, set(watched)
        self._changes: dict[Node, torch.Tensor] = {}
        self._seen: list[torch.Tensor] = []
        self._unquantized: dict[Node, torch.Tensor] = {}

    def of(self, call: Call) -> dict[Node, float]:
        """The relative change in the outputs, for a relative change of 1 in the value."""
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            self._seen += values.tensors_in(self.run(*self._inputs(call)))
            noise = Noise(seed=0)
            shares = [_share(tensor, noise) for tensor in self._seen if tensor.requires_grad]
            if shares:
                torch.stack(shares).sum().backward()
        return {
            node: 0.0 if change.grad is None else float(change.grad.float().nan_to_num().norm())
            for node, change in self._changes.items()
        }

    def run_node(self, node: Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if graphs.quantizes(node):
            self._unquantized[node] = args[0]
        is_differentiable = node.target is operator.getitem or (
            getattr(node.target, "namespace", "aten") == "aten"
        )
        if not is_differentiable:
            # Nothing is known of what control flow or a custom operator hides.
            if not graphs.is_quantized([graphs.operator_name(node.target) or ""]):
                self._seen += values.tensors_in((args, kwargs))
            args, kwargs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        # Under autograd, attention may take another kernel, whose result has other strides.
        is_view = node.target is torch.ops.aten.view.default
        value = (torch.reshape if is_view else node.target)(*args, **kwargs)
        if graphs.operator_name(node.target) in _CASTS and not value.is_floating_point():
            # Audio samples or pixels keep the digits that matter.
            self._seen.append(args[0])
        if graphs.dequantizes(node) and node.args[0] in self._unquantized:
            source = self._unquantized[node.args[0]]
            value = value + (source - source.detach())
        if node in self._watched and value.any():
            self._changes[node] = torch.zeros_like(value, requires_grad=True)
            value = value * (1 + self._changes[node])
        return value

    def _inputs(self, call: Call) -> list[Any]:
        program, call = self._program, values.copy_call(call)
        given = iter(program.call_spec.in_spec.flatten_up_to((call.args, dict(call.kwargs))))
        stored = program.state_dict | program.constants
        inputs = []
        for spec in program.graph_signature.input_specs:
            value = next(given) if spec.kind.name == "USER_INPUT" else stored[spec.target]
            if isinstance(value, torch.Tensor):
                value = value.detach() if spec.kind.name == "PARAMETER" else value.detach().clone()
            inputs.append(value)
        return inputs


def _share(output: torch.Tensor, noise: Noise) -> torch.Tensor:
    """A random projection of the output's relative change."""
    output = (torch.view_as_real(output.resolve_conj()) if output.is_complex() else output).float()
    output = output.nan_to_num(nan=0.0, posinf=0.0, neginf=0.0)
    size = float(output.detach().double().norm()) or 1.0
    return (output * noise.like(output).sign()).sum() / size
