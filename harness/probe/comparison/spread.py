"""Holds each element of an output to how far a sound backend could move it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from harness import Tolerance
from harness.probe.comparison import numbers, unspecified
from harness.probe.comparison.reruns import Reruns

# An element may be this many times as far from eager as it is in the farthest varied run.
_MARGIN = 1.5
# In machine epsilons of the element: what is allowed before any run is made.
_LAST_DIGITS = 2


@dataclass(frozen=True)
class Compared:
    """One output of one call beside eager's, element by element. Both are widened."""

    call: int
    path: str
    actual: torch.Tensor
    expected: torch.Tensor
    # Infinite where any value is right.
    allowed: torch.Tensor
    # What besides rounding made it larger.
    reasons: frozenset[str] = frozenset()
    # Set if elements are compared in this selection's canonical form.
    selection: unspecified.Selection | None = None

    def distance_to(self, other: torch.Tensor) -> torch.Tensor:
        if self.selection:
            return numbers.distance(*map(self.selection.canonical, (other, self.expected)))
        return numbers.distance(other, self.expected)

    @cached_property
    def error(self) -> torch.Tensor:
        return self.distance_to(self.actual)

    @cached_property
    def wrong(self) -> torch.Tensor:
        return self.error > self.allowed

    @property
    def could_fail(self) -> bool:
        """Whether a program that wrote zeros would have been caught, NaN apart."""
        zeros = self.distance_to(torch.zeros_like(self.expected))
        return bool(((zeros > self.allowed) & ~self.expected.isnan()).any())


def last_digits(
    expected: torch.Tensor, dtype: torch.dtype, precision: torch.dtype | None
) -> torch.Tensor:
    """What is allowed in any case. Most outputs are within it, and cost no further run."""
    if not expected.is_floating_point():
        return torch.zeros(expected.shape, dtype=torch.float64)
    # A quantized tensor was widened by way of float32.
    own = dtype if dtype.is_floating_point or dtype.is_complex else torch.float32
    limits = max(torch.finfo(own), torch.finfo(precision or own), key=lambda kind: kind.eps)
    # Backends flush subnormal numbers to zero.
    return _LAST_DIGITS * limits.eps * _magnitude(expected) + limits.tiny


def chosen(expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    return tolerance.atol + tolerance.rtol * _magnitude(expected)


def widened(compared: Compared, reruns: Reruns, fully: bool = False) -> Compared:
    """Allow what the varied runs show, until nothing is wrong or, if `fully`, to the last run.

    What is allowed only grows, so stopping early changes no verdict.
    """
    ever_finite = compared.expected.isfinite()
    ever_lost = torch.zeros_like(ever_finite)
    for rerun in reruns.varied(compared.call):
        other = numbers.counterpart(rerun.answer.get(compared.path), compared.expected)
        if other is None:
            continue
        if rerun.selected and not compared.selection:
            compared = _as_selection(compared, reruns)
        apart = compared.distance_to(other).nan_to_num(posinf=0.0)
        allowed = torch.maximum(compared.allowed, _MARGIN * apart)
        reasons = rerun.reasons - {unspecified.UNINITIALIZED}
        if rerun.reasons & {unspecified.UNINITIALIZED, unspecified.RANDOM}:
            # NaN stands for junk, and comes of a draw that was stretched out of its range.
            ever_finite, ever_lost = ever_finite | other.isfinite(), ever_lost | other.isnan()
            if (anything := ever_finite & ever_lost).any():
                allowed, reasons = allowed.where(~anything, math.inf), rerun.reasons
        compared = replace(compared, allowed=allowed, reasons=compared.reasons | reasons)
        if not (fully or compared.wrong.any()):
            return compared
    return _unless_unrepeatable(compared, reruns)


def _as_selection(compared: Compared, reruns: Reruns) -> Compared:
    origin = reruns.plain(compared.call).origins.get(compared.path)
    if not (origin and origin.selection):
        return compared
    selection = origin.selection
    allowed = compared.allowed if selection.ordered else compared.allowed * 0
    reason = unspecified.TIES if selection.ordered else unspecified.UNORDERED
    return replace(compared, selection=selection, allowed=allowed, reasons=frozenset([reason]))


def _unless_unrepeatable(compared: Compared, reruns: Reruns) -> Compared:
    """Randomness that no operator shows, such as Python's own, cannot be stretched or bounded."""
    again = reruns.plain(compared.call).answer.get(compared.path)
    other = numbers.counterpart(again, compared.expected)
    if other is None or not compared.distance_to(other).nan_to_num(posinf=0.0).any():
        return compared
    # A library that sums in another order each time is not random.
    scale = numbers.largest_finite(compared.expected.double().abs())
    specified = compared.distance_to(other).where(compared.allowed.isfinite(), 0)
    if numbers.largest_finite(specified) <= 1e-3 * scale:
        return compared
    finite = torch.full_like(compared.allowed, torch.finfo(torch.float64).max)
    return replace(compared, allowed=finite, reasons=frozenset([unspecified.RANDOM]))


def _magnitude(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double().abs().nan_to_num(nan=0.0, posinf=0.0)
