"""A digest of all that a flow is handed, whichever files or variables the case drew it from."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.probe import values
from harness.probe.trial import Programs, Trial

_SPELT_IN_FULL = (bool, int, float, complex, str, bytes, type(None), enum.Enum, torch.dtype)


class _Opaque(Exception):
    """A value whose contents cannot be seen, such as a function among the options."""


def graph_digest(trial: Trial, programs: Programs) -> str | None:
    """None where equal digests would not prove equal outcomes."""
    case = trial.case
    given = [
        [(call.method, call.args, dict(call.kwargs)) for call in trial.reference.calls],
        trial.eager.answers,
        dict(case.options),
        [repr(case.tolerance), case.min_sqnr, case.check],
    ]
    try:
        parts = [*_contents(given), *(part for p in programs.values() for part in _program(p))]
    except _Opaque:
        return None
    return values.digest(parts) if programs else None


def _program(program: Any) -> Iterator[Any]:
    modules = program.graph_module.modules()
    yield from (module.code for module in modules if isinstance(module, torch.fx.GraphModule))
    yield repr(program.range_constraints)
    inputs = (node for node in program.graph.nodes if node.op == "placeholder")
    yield repr([getattr(node.meta.get("val"), "shape", None) for node in inputs])
    yield from _contents([dict(program.state_dict), dict(program.constants)])


def _contents(tree: Any) -> Iterator[Any]:
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        yield pytree.keystr(path)
        if hasattr(leaf, "__tensor_flatten__"):
            # Such as a weight that torchao has quantized.
            names, settings = leaf.__tensor_flatten__()
            yield repr(settings)
            yield from _contents([getattr(leaf, name) for name in names])
        elif isinstance(leaf, torch.Tensor):
            yield from (leaf, repr(leaf.stride()) if leaf.layout is torch.strided else "")
        elif isinstance(leaf, _SPELT_IN_FULL):
            yield repr(leaf)
        else:
            raise _Opaque
