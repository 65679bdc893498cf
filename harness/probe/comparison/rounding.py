"""Runs eager at other precisions, to learn how much of a result is rounding.

A model cast to float64 is another function if it asks for a dtype's limits, as `rms_norm` does for
its default epsilon. So the model runs as it is, and each operator is repeated on float64 twins.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from harness import Call
from harness.probe import values
from harness.probe.comparison import numbers
from harness.probe.comparison.eager import Answer, Eager, invoke

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_WIDE = dict.fromkeys(_FLOATS, torch.float64) | {torch.complex64: torch.complex128}
# Their kernels take a default from the dtype, so they are computed in the model's own.
_BOUND_TO_DTYPE = {
    "_fused_rms_norm",
    "linalg_lstsq",
    "linalg_matrix_rank",
    "linalg_pinv",
    "nan_to_num",
    "nan_to_num_",
    "rms_norm",
}


def in_float64(eager: Eager, rounded_to: torch.dtype | None = None) -> list[Answer] | None:
    """Eager's answers in float64, or with each operator's values rounded to a narrower type.

    None if the model cannot run so.
    """
    with contextlib.suppress(Exception):
        return _on_twins(eager, rounded_to)
    # Control-flow operators refuse dispatch modes.
    with contextlib.suppress(Exception):
        return None if rounded_to else _without_twins(eager)
    return None


def _on_twins(eager: Eager, rounded_to: torch.dtype | None) -> list[Answer]:
    twins, model = _Twins(rounded_to), eager.new_model()
    answers: list[Answer] = []

    def seen(answer: Answer) -> None:
        answers.append(pytree.tree_map_only(torch.Tensor, lambda t: twins.of(t).clone(), answer))

    values.seed()
    with _without_onednn():
        for call in eager.calls:
            invoke(model, call, twins, seen)
    return answers


@contextlib.contextmanager
def _without_onednn() -> Iterator[None]:
    """An LSTM would choose an operator that has no float64 kernel."""
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = enabled


class _Twins(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, rounded_to: torch.dtype | None) -> None:
        super().__init__()
        self._narrow = rounded_to
        # By storage, so that twins share memory as their tensors do.
        self._memory: WeakKeyDictionary[Any, tuple[Any, torch.Tensor]] = WeakKeyDictionary()

    def of(self, value: Any) -> Any:
        if not _has_twin(value):
            return _widened(value)
        storage, element = value.untyped_storage(), value.dtype.to_real()
        form, memory = self._memory.get(storage, (None, None))
        # New, resized, or with its bits read as another type.
        if memory is None or form != (element, storage.nbytes()):
            memory = torch.empty(0, dtype=element).set_(storage)
            memory = memory.to(_widened(element), copy=True)
            self._memory[storage] = (element, storage.nbytes()), memory
        twin = torch.empty(0, dtype=_widened(value.dtype))
        twin.set_(memory.untyped_storage(), value.storage_offset(), value.shape, value.stride())
        twin = twin.conj() if value.is_conj() else twin
        return torch._neg_view(twin) if value.is_neg() else twin

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags:
            # Inference mode leaves `reshape` and `to` whole, and they may copy.
            with self:
                result = func.decompose(*args, **kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result
        twin_args, twin_kwargs = pytree.tree_map(
            functools.partial(self._argument, func), (args, kwargs)
        )
        result, precise = func(*args, **kwargs), func(*twin_args, **twin_kwargs)
        for own, twin in zip(*map(values.tensors_in, (result, precise)), strict=True):
            if _has_twin(own):
                self.of(own).copy_(self._rounded(twin))
        return precise if isinstance(result, (int, float)) else result

    def _argument(self, func: Any, value: Any) -> Any:
        bound = func.overloadpacket.__name__ in _BOUND_TO_DTYPE
        if not isinstance(value, torch.Tensor):
            # A cast is part of what the model computes.
            return value if bound or func is torch.ops.aten._to_copy.default else _widened(value)
        # A rounded copy would not take a write.
        twin = self.of(value) if func._schema.is_mutable else self._rounded(self.of(value))
        return twin.to(value.dtype) if bound else twin

    def _rounded(self, tensor: torch.Tensor) -> torch.Tensor:
        narrow = self._narrow and tensor.dtype in _FLOATS
        return tensor.to(self._narrow).double() if narrow else tensor


def _has_twin(value: Any) -> bool:
    plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return plain and value.layout == torch.strided and not (value.is_quantized or value.is_nested)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(_widened(value.dtype))
    return _WIDE.get(value, value) if isinstance(value, torch.dtype) else value


def _without_twins(eager: Eager) -> list[Answer]:
    """Of two rough estimates, the one nearer to eager, so that neither can excuse a fault alone.

    The cast model may be another function, and inputs moved by a last digit may cross a step.
    """
    cast = _rerun(eager, eager.new_model().double(), _widened)
    model = eager.new_model()
    for weight in model.parameters():
        weight.data = _nudged(weight.data)
    nudged = _rerun(eager, model, _nudged)
    return [
        {p: min(one[p], other[p], key=functools.partial(_distance, own[p])) for p in own}
        for own, one, other in zip(eager.answers, cast, nudged, strict=True)
    ]


def _rerun(eager: Eager, model: torch.nn.Module, changed: Callable[[Any], Any]) -> list[Answer]:
    def answer(call: Call) -> Answer:
        args, kwargs = pytree.tree_map(changed, (call.args, dict(call.kwargs)))
        return invoke(model, Call(args, kwargs, call.method))

    values.seed()
    return [answer(call) for call in eager.calls]


def _nudged(value: Any) -> Any:
    if not (isinstance(value, torch.Tensor) and value.dtype in _FLOATS):
        return value
    up = torch.rand(value.shape, generator=torch.Generator().manual_seed(values.SEED)) < 0.5
    return value.nextafter(torch.where(up, value * 2, value / 2))


def _distance(own: Any, other: Any) -> float:
    if (tensor := numbers.as_tensor(own)) is None:
        return 0.0
    expected = numbers.widen(tensor)
    if (actual := numbers.counterpart(other, expected)) is None:
        return math.inf
    return float((actual - expected).double().nan_to_num(nan=0.0).norm())
