"""Runs eager at other precisions, to learn how much of a result is rounding."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from harness import Call
from harness.probe import values
from harness.probe.comparison.eager import Answer, Eager, invoke

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def in_float64(eager: Eager, rounded_to: torch.dtype | None = None) -> list[Answer] | None:
    """Eager's answers in float64, or with each operator's values rounded to a narrower type.

    None if the model cannot run so.
    """
    # Control-flow operators refuse dispatch modes; most of their models do without the casts.
    for mode in [_Widen(rounded_to)] if rounded_to else [_Widen(None), None]:
        with contextlib.suppress(Exception):
            model = eager.new_model().double()
            values.seed()
            return [invoke(model, _widened_call(call), mode) for call in eager.calls]
    return None


def _widened_call(call: Call) -> Call:
    args, kwargs = pytree.tree_map(_widened, (call.args, dict(call.kwargs)))
    return Call(args, kwargs, call.method)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.dtype in _FLOATS:
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value in _FLOATS else value


class _Widen(TorchDispatchMode):  # type: ignore[misc]
    """Keeps all values in float64, whatever the model's own code makes or casts."""

    def __init__(self, rounded_to: torch.dtype | None) -> None:
        super().__init__()
        self._narrow = rounded_to

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.is_view or func._schema.is_mutable:
            # A cast here would cut the tie between a tensor and its views.
            return func(*args, **(kwargs or {}))
        if func is torch.ops.aten._to_copy.default:
            # A cast is part of what the model computes.
            return self._rounded(func(*args, **(kwargs or {})))
        args, kwargs = pytree.tree_map(self._rounded, (args, kwargs or {}))
        return pytree.tree_map(self._rounded, func(*args, **kwargs))

    def _rounded(self, value: Any) -> Any:
        if self._narrow and isinstance(value, torch.Tensor) and value.dtype in _FLOATS:
            value = value.to(self._narrow)
        return _widened(value)
