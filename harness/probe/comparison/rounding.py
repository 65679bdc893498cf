"""Moves an operation's result as a sound backend's rounding might, only further.

The noise is a few times a real backend's, so that every threshold which real rounding can cross is
crossed in some of the runs. The constants were set with benchmarks/planted.
"""

from __future__ import annotations

import contextlib
import functools
import math
import platform
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import torch

from harness.probe import values
from harness.probe.comparison.operators import Operation, is_float

# The most that an argument or a result is moved, in machine epsilons of its type. A kernel for a
# 16-bit type mostly computes in float32 and rounds once; a wider one rounds at each of its steps.
_EPSILONS = {torch.bfloat16: 1.0, torch.float16: 1.4}
_WIDE_EPSILONS = 2.5
# What a sum in sequence adds to that, for each root of its number of terms.
_SUM_EPSILONS = 0.5
# What the cancelling terms of a cubic interpolation add.
_CUBIC_EPSILONS = 16
# The most that an input or a weight is moved, where the operators cannot be.
_UNSEEN_EPSILONS = 8
# The most that a value is moved before it is quantized, in quantization steps.
_QUANTIZATION_STEPS = 1.5
# From this many terms, the errors of a sum may all lean one way.
_LONG_SUM = 128

_CASTS = ("_to_copy", "copy")
_PRODUCTS = re.compile(r"(add|badd|addb|b)?mm|(add)?mv|v?dot|_?convolution")
_SUMS = re.compile(r"sum|mean|var|std|norm|avg_pool|softmax|trace|prod|dist")
# Their usual formulas add to 1 or subtract from it, which costs a small result its digits.
_NEAR_ONE = re.compile(
    r"c?elu|softplus|mish|log_sigmoid_forward|_log_softmax|logsumexp|logaddexp2?|logit|lgamma"
)
_SAMPLING = re.compile(r"upsample|grid_sampler")
_CUBIC = re.compile(r"cubic|grid_sampler")
# They compute positions or factors that are accurate relative to the whole result.
_BLENDING = re.compile(rf"{_SAMPLING.pattern}|linspace|arange|_window|_fft_|linalg_|_solve")

_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
_WIDEST = dict.fromkeys([*_WIDER, torch.float32], torch.float64) | {
    torch.complex64: torch.complex128
}
_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class Noise:
    """Numbers spread evenly from -1 to 1. They are cut from one pool, as drawing them is slow."""

    _SPARE = 2**15
    _pool = torch.empty(0)

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def one(self) -> float:
        return self._random.uniform(-1, 1)

    def like(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_complex():
            return torch.complex(self.like(tensor.real), self.like(tensor.real))
        count, start = tensor.numel(), self._random.randrange(self._SPARE)
        if len(Noise._pool) < count + self._SPARE:
            pool = torch.empty(count + 2 * self._SPARE, dtype=torch.float32)
            Noise._pool = pool.uniform_(-1, 1, generator=torch.Generator().manual_seed(0))
        return Noise._pool[start : start + count].view(tensor.shape)


class NoiseSize(NamedTuple):
    """How far an operation's values are moved, relative to themselves."""

    of_one_step: float
    with_sums: float


def size_of(operation: Operation, result: Any, precision: torch.dtype | None) -> NoiseSize | None:
    """For an operation that gave `result`. None if it has one right answer."""
    results = [tensor for tensor in values.tensors_in(result) if is_float(tensor)]
    if not any(tensor.numel() for tensor in results) or _is_exact(operation, results):
        return None
    dtype = results[0].dtype
    if precision and _epsilon(precision) > _epsilon(dtype):
        dtype = precision
    single = _EPSILONS.get(dtype, _WIDE_EPSILONS) * _epsilon(dtype)
    adds_in_half = dtype == torch.float16 and (precision is not None or _has_half_arithmetic())
    accumulator = dtype if adds_in_half else _WIDER.get(dtype, dtype)
    terms = _terms(operation, results)
    summing = _SUM_EPSILONS * _epsilon(accumulator) * math.sqrt(terms - 1)
    if terms >= _LONG_SUM and _SUMS.search(operation.name) and accumulator == torch.float32:
        summing = max(summing, 2 * _drift(operation, terms))
    if _SAMPLING.search(operation.name):
        # A position in a long row has fewer digits left for its fraction.
        digits_lost = terms + (_CUBIC_EPSILONS if _CUBIC.search(operation.name) else 0)
        summing = _epsilon(accumulator) * digits_lost
    return NoiseSize(single, math.hypot(single, summing))


def move(operation: Operation, result: Any, size: NoiseSize, noise: Noise) -> None:
    """Overwrite `result` with that of slightly other arguments, itself slightly moved.

    Moving the arguments is what brings out cancellation inside the operator.
    """

    weight = operation.given.get("weight", operation.given.get("mat2"))

    def moved(value: Any) -> Any:
        if not is_float(value):
            return value
        wide = value.to(_WIDER.get(value.dtype, value.dtype))
        # The error of a sum differs from place to place, and so cannot come from a weight.
        amount = size.of_one_step if value is weight else size.with_sums
        wide = torch.addcmul(wide, wide, noise.like(wide), value=amount)
        # Another library's kernel may abort on a type that it does not know.
        return wide if operation.operator.namespace == "aten" else wide.to(value.dtype)

    try:
        other = operation.mapped(moved).run()
    except RuntimeError:
        # It needs exact arguments, such as a matrix that is positive definite.
        other = result
    for own, new in zip(values.tensors_in(result), values.tensors_in(other), strict=True):
        if is_float(own) and own.numel() and own.shape == new.shape:
            # An approximation errs alike for all elements, which no later mean evens out.
            shared = 1 + noise.one() * size.of_one_step / 2
            scale = _scale(operation, new, size)
            new = torch.addcmul(new * shared, scale, noise.like(new), value=size.with_sums)
            new = new.to(own.dtype)
            if not new.sum().isfinite():
                new = new.where(new.isfinite() & own.isfinite(), own)
            own.copy_(new)


def nudged(value: Any, noise: Noise, precision: torch.dtype | None) -> Any:
    """Moved by as much as the rounding of a few layers, for where no operator can be seen."""
    if not is_float(value):
        return value
    size = _UNSEEN_EPSILONS * max(_epsilon(value.dtype), _epsilon(precision or value.dtype))
    return (value.detach() * (1 + size * noise.like(value))).to(value.dtype)


def narrowed(value: Any, precision: torch.dtype) -> Any:
    """As a backend that keeps its tensors in `precision` holds it."""
    if not (is_float(value) and value.is_floating_point()):
        return value
    narrow = value.to(precision).to(value.dtype)
    return narrow.where(narrow.isfinite(), value)


def dithered(steps: torch.Tensor, noise: Noise) -> torch.Tensor:
    """A value that is about to be rounded to whole quantization steps.

    Integer kernels round the bias, and take their own scales. What is whole already stays so.
    """
    between = (steps - steps.round()).abs() > 1e-3
    return (steps + noise.like(steps) * _QUANTIZATION_STEPS * between).to(steps.dtype)


def _epsilon(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps)


@functools.cache
def _has_half_arithmetic() -> bool:
    """Where the processor adds in float16, XNNPACK keeps its sums in it."""
    flags = Path("/proc/cpuinfo")
    is_arm = platform.machine() in ("arm64", "aarch64")
    return is_arm or (flags.exists() and "avx512_fp16" in flags.read_text())


def _is_exact(operation: Operation, results: list[torch.Tensor]) -> bool:
    """Whether float64 gives the very same, as for a copy, a ReLU or a count."""
    if operation.name in _CASTS:
        return True
    if operation.operator.namespace != "aten":
        return False
    is_sum = _PRODUCTS.fullmatch(operation.name) or _SUMS.search(operation.name)
    # Fractions that add up exactly in one order need not in another.
    if is_sum and (results[0].is_complex() or results[0].frac().any()):
        return False
    try:
        if results[0].dtype in _NARROWER:
            # Nothing is wider, so the same operation is tried in float32.
            operation = operation.repeatable().mapped(_narrower)
            results = [t for t in values.tensors_in(operation.repeatable().run()) if is_float(t)]
        with _float64_by_default():
            precise = operation.repeatable().mapped(_widest).run()
    except RuntimeError:
        return False
    others = [tensor for tensor in values.tensors_in(precise) if is_float(tensor)]
    return all(map(values.same_tensor, map(_widest, results), map(_widest, others)))


def _widest(value: Any) -> Any:
    if is_float(value):
        return value.to(_widest(value.dtype))
    return _WIDEST.get(value, value) if isinstance(value, torch.dtype) else value


def _narrower(value: Any) -> Any:
    if is_float(value):
        return value.to(_narrower(value.dtype))
    return _NARROWER.get(value, value) if isinstance(value, torch.dtype) else value


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(default)


def _terms(operation: Operation, results: list[torch.Tensor]) -> int:
    """About the length of the longest sum inside the operator."""
    given, tensors = operation.given, values.tensors_in(operation.args)
    is_pointwise = torch.Tag.pointwise in operation.operator.tags
    if is_pointwise or not tensors or not tensors[0].numel():
        return 1
    if "running_mean" in given and not given.get("training"):
        return 1
    if _PRODUCTS.fullmatch(operation.name):
        if "weight" in given:
            return max(math.prod(given["weight"].shape[1:]), 1)
        return max(int(tensors[-2].shape[-1]), 1)
    source = tensors[0]
    shrinking = source.numel() // min(tensor.numel() for tensor in results if tensor.numel())
    if "kernel_size" in given:
        return max(shrinking, math.prod(given["kernel_size"]))
    if isinstance(given.get("dim"), int) and source.dim():
        return max(shrinking, int(source.shape[given["dim"]]))
    if _SUMS.search(operation.name):
        return max(shrinking, 1)
    # Attention, a recurrent layer or the like.
    return max([1, *(size for tensor in tensors for size in tensor.shape[-2:])])


def _drift(operation: Operation, terms: int) -> float:
    """The relative error of adding up the first argument in sequence, or its squares."""
    source, dims = operation.args[0], operation.given.get("dim")
    if not (is_float(source) and source.is_floating_point()):
        return 0.0
    dims = [dims] if isinstance(dims, int) else list(dims or ())
    flat = source.movedim(dims, list(range(-len(dims), 0))).flatten().float()
    rows = flat[: len(flat) // terms * terms].view(-1, terms)
    errors = [0.0]
    for summed in (rows, rows.square(), (rows - rows.mean(1, keepdim=True)).square()):
        in_sequence = torch.from_numpy(numpy.cumsum(summed.numpy(), axis=1)[:, -1])
        error = (in_sequence - summed.double().sum(1)).abs() / summed.abs().sum(1)
        errors += error[error.isfinite()].tolist()
    return max(errors)


def _scale(operation: Operation, result: torch.Tensor, size: NoiseSize) -> torch.Tensor:
    """What the error of each element is proportional to."""
    if operation.name == "gelu":
        return operation.args[0].to(result.dtype)
    if operation.name in ("sigmoid", "silu"):
        # ONNX Runtime's is a half plus an odd function, and so keeps float32's digits of 1.
        least = min(_epsilon(torch.float32) / size.of_one_step, 1.0)
        factor = operation.args[0].abs() if operation.name == "silu" else 1.0
        return result.abs().clamp(min=least * factor)
    if _NEAR_ONE.fullmatch(operation.name):
        return result.abs().clamp(min=1)
    if _BLENDING.search(operation.name):
        return result.abs() + result.abs().nanmean()
    return result
