"""How far each element of a float result may be from eager's. All tensors here are float64."""

from __future__ import annotations

import math

import torch

_SINGLE = float(torch.finfo(torch.float32).eps)
# A backend may lose this many times what eager loses: it sums in another order.
_MOST_NOISE_FACTOR = 16
_LEAST_MASK = 9e3
_HUGE = 1e30


def basic(expected: torch.Tensor, epsilon: float, terms: int = 1) -> torch.Tensor:
    """Three quarters of the digits must agree, for the element or for a typical one."""
    relative = epsilon**0.75 + min(epsilon, _SINGLE) * math.sqrt(terms - 1)
    return relative * (_finite(expected).abs() + typical(expected))


def for_rounding(
    expected: torch.Tensor,
    exact: torch.Tensor | None,
    rounded: torch.Tensor,
    epsilon: float,
    input_scale: float,
) -> float:
    """What rounding adds to `basic`, given the `exact` result and one `rounded` like the flow's."""
    ordinary = ~_is_masking(expected)
    largest = _largest(expected[ordinary])
    if exact is None:
        return float(epsilon**0.75 * largest)
    # A limit of the dtype, as from `finfo`, is another number in a model cast to float64.
    ordinary &= exact.abs() < _HUGE
    error, exact = _finite(rounded - exact).abs()[ordinary], exact[ordinary]
    # The final rounding of a large element says nothing about the small ones.
    noise = (error - epsilon * exact.abs()).clamp(min=0)
    # A few elements that fell on the other side of a step are not noise either.
    steps = error > math.sqrt(epsilon) * largest
    if 2 * int(steps.sum()) < steps.numel():
        noise = noise[~steps]
    # A kernel is accurate relative to its argument, but that may cost only half the digits.
    cancellation = epsilon**0.75 * input_scale
    if largest > _largest(error):
        cancellation = min(cancellation, math.sqrt(epsilon) * largest)
    return float(min(epsilon**-0.25, _MOST_NOISE_FACTOR) * _largest(noise) + cancellation)


def for_quantization(expected: torch.Tensor, unquantized: torch.Tensor | None) -> float:
    """Integer kernels round a step differently here and there, and later layers spread that.

    The spread is of the size of the quantization error itself, plus a step of the output. For a
    model that came quantized, that error is not known, and is taken as two steps.
    """
    step = 2 * _largest(expected[~_is_masking(expected)]) / 255
    return step + 2 * (2 * step if unquantized is None else _largest(expected - unquantized))


def between_runtimes(outputs: list[torch.Tensor], error: float, quantized: bool) -> float:
    """For a later runtime's results, given these, which were `error` away from eager's."""
    floats = [(t.double(), torch.finfo(t.dtype).eps) for t in outputs if t.is_floating_point()]
    own = [
        for_quantization(t, None) if quantized else 2 * epsilon**0.75 * _largest(t)
        for t, epsilon in floats
    ]
    return 4 * error + float(max(own, default=0.0))


def typical(tensor: torch.Tensor) -> float:
    """The median of the distinct magnitudes, so that no fill value moves it."""
    magnitudes = _finite(tensor).abs()[~_is_masking(tensor)].unique()
    magnitudes = magnitudes[magnitudes > 0]
    return float(magnitudes.median()) if magnitudes.numel() else 0.0


def _is_masking(tensor: torch.Tensor) -> torch.Tensor:
    """Values such as -1e4 or -1e9 that stand far off from all the others."""
    magnitudes = _finite(tensor).abs()
    large = magnitudes >= _LEAST_MASK
    if not large.any() or large.all():
        return magnitudes >= _HUGE
    apart = magnitudes[large].min() > 100 * magnitudes[~large].max() > 0
    return large if apart else magnitudes >= _HUGE


def _largest(tensor: torch.Tensor) -> float:
    return float(_finite(tensor).abs().max()) if tensor.numel() else 0.0


def _finite(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.nan_to_num(nan=0.0, posinf=0.0, neginf=0.0)
