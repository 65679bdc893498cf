"""The calls that a `.pte` gets: the case's own, held to the file's methods, or seeded ones."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy
import torch
from torch.utils import _pytree as pytree

from harness import Call, PteCase
from harness.probe import values
from harness.probe.failures import CaseError
from harness.probe.shipped.contents import MethodPlan, TensorInput

_MOST_ELEMENTS = 2**28


def given(case: PteCase, methods: Mapping[str, MethodPlan]) -> list[Call]:
    """With flat inputs. What the file could never take is the case's fault, not the runtime's."""
    calls = []
    for number, written in enumerate(case.calls, 1):
        if not isinstance(written, tuple | Call):
            raise CaseError(f"call {number} is neither a tuple, as in (x,), nor a Call")
        call = written if isinstance(written, Call) else Call(written)
        if call.method not in methods:
            raise CaseError(f"the file has no method {call.method}, only {', '.join(methods)}")
        inputs, wanted = values.inputs_of(call), methods[call.method].inputs
        if len(inputs) != len(wanted) or not all(map(_fits, inputs, wanted)):
            has, takes = (", ".join(map(_described, side)) for side in (inputs, wanted))
            raise CaseError(f"call {number} has ({has}), but {call.method} takes ({takes})")
        calls.append(Call(tuple(inputs), method=call.method))
    return calls


def given_outputs(
    case: PteCase, calls: list[Call], methods: Mapping[str, MethodPlan]
) -> list[list[Any]] | None:
    if case.outputs is None:
        return None
    if not isinstance(case.outputs, list | tuple) or len(case.outputs) != len(case.calls):
        raise CaseError(f"outputs must be a list with a result for each of {len(case.calls)} calls")
    results = [pytree.tree_leaves(result) for result in case.outputs]
    for number, (call, result) in enumerate(zip(calls, results, strict=True), 1):
        if len(result) != (count := methods[call.method].outputs):
            raise CaseError(
                f"result {number} has {len(result)} values; {call.method} gives {count}"
            )
    return results


def seeded(methods: Mapping[str, MethodPlan]) -> list[Call]:
    """Each method twice, since only a second call shows what the first left in the state."""
    # Unlike torch's, this generator's numbers never change between versions.
    source = numpy.random.RandomState(values.SEED)
    return [
        Call(tuple(_drawn(wanted, source) for wanted in method.inputs), method=name)
        for name, method in methods.items()
        for _ in range(2 if method.inputs else 1)
    ]


def may_be_invalid(method: MethodPlan) -> bool:
    """Whether a sound runtime could refuse its seeded inputs."""
    tensors = [wanted for wanted in method.inputs if isinstance(wanted, TensorInput)]
    return any(t.is_dynamic or not (t.dtype and t.dtype.is_floating_point) for t in tensors)


def _drawn(wanted: Any, source: Any) -> Any:
    if not isinstance(wanted, TensorInput):
        return wanted
    count = math.prod(wanted.sizes)
    if wanted.dtype is None or not 0 <= count <= _MOST_ELEMENTS:
        raise CaseError(f"no input can be made up for {_described(wanted)}; give calls in a case")
    if wanted.dtype.is_floating_point:
        drawn = source.standard_normal(count)
    elif wanted.dtype in (torch.int8, torch.uint8):
        drawn = source.randint(torch.iinfo(wanted.dtype).min, torch.iinfo(wanted.dtype).max, count)
    else:
        # 0 and 1 are valid as tokens, indices and masks. One number alone is often a position.
        drawn = source.randint(0, 2 if count > 1 else 1, count)
    tensor = torch.empty_permuted(wanted.sizes, wanted.order, dtype=wanted.dtype)
    return tensor.copy_(torch.from_numpy(drawn).reshape(wanted.sizes))


def _fits(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, TensorInput):
        return type(value) is type(wanted)
    if not isinstance(value, torch.Tensor) or wanted.dtype not in (None, value.dtype):
        return False
    if wanted.is_dynamic and value.dim() == len(wanted.sizes):
        # The runtime bounds the bytes, not each size.
        return bool(value.numel() <= math.prod(wanted.sizes))
    return list(value.shape) == wanted.sizes


def _described(value: Any) -> str:
    if isinstance(value, TensorInput):
        return f"{value.dtype} {'up to ' if value.is_dynamic else ''}{value.sizes}"
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {list(value.shape)}"
    return type(value).__name__
