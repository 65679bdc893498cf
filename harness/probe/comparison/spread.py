"""Holds each element of an output to how far a sound backend could move it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from harness import Tolerance
from harness.probe.comparison import numbers, unspecified
from harness.probe.comparison.eager import Answer
from harness.probe.comparison.origins import Origin
from harness.probe.comparison.reruns import Rerun, Reruns

# An element may be this many times as far from eager as it is in the farthest varied run.
_MARGIN = 1.5
# In machine epsilons of the element: what is allowed before any run is made.
_LAST_DIGITS = 2
_UNBOUNDED = frozenset([unspecified.UNINITIALIZED, unspecified.RANDOM])


@dataclass(frozen=True)
class OutputPair:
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
    selection: unspecified.SelectedOutput | None = None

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
    def is_repeatable(self) -> bool:
        """Whether two sound programs give about the same values, in the same places."""
        return not (self.selection or self.reasons & _UNBOUNDED)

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


def widened(outputs: list[OutputPair], reruns: Reruns, fully: bool = False) -> list[OutputPair]:
    """The outputs of one call, each allowed what the varied runs show.

    The runs stop once nothing is wrong, unless `fully`. What is allowed only grows, so that
    changes no verdict.
    """
    spreads = [_Spread(pair) for pair in outputs]
    open_ = [spread for spread in spreads if fully or spread.pair.wrong.any()]
    if not open_:
        return outputs
    call, origins = outputs[0].call, None
    for rerun in reruns.varied(call):
        if (rerun.selected or rerun.reasons) and origins is None:
            origins = reruns.origins(call)
            for spread in open_:
                spread.learn(origins.get(spread.pair.path))
        for spread in open_:
            spread.include(rerun)
        open_ = [spread for spread in open_ if fully or spread.pair.wrong.any()]
        if not open_:
            break
    again = reruns.repeated(call) if open_ else {}
    for spread in open_:
        spread.free_if_unrepeatable(again)
    return [spread.pair for spread in spreads]


class _Spread:
    """What the runs so far allow one output."""

    def __init__(self, pair: OutputPair) -> None:
        self.pair = pair
        self._origin: Origin | None = None
        self._ever_finite: torch.Tensor | bool = False
        self._ever_nan: torch.Tensor | bool = False

    def learn(self, origin: Origin | None) -> None:
        self._origin = origin
        if selection := origin and origin.selection:
            reason = unspecified.TIES if selection.ordered else unspecified.UNORDERED
            self.pair = replace(self.pair, selection=selection, reasons=frozenset([reason]))

    def include(self, rerun: Rerun) -> None:
        pair = self.pair
        if (other := self._in(rerun.answer)) is None:
            return
        apart = pair.distance_to(other).nan_to_num(posinf=0.0)
        allowed = torch.maximum(pair.allowed, _MARGIN * apart)
        # A run's reasons are those of the whole call.
        own = rerun.reasons & self._origin.reasons if self._origin else rerun.reasons
        reasons = own - {unspecified.UNINITIALIZED}
        if own & _UNBOUNDED:
            # NaN stands for junk, and comes of a draw that was stretched out of its range.
            self._ever_finite |= other.isfinite() | pair.expected.isfinite()
            self._ever_nan |= other.isnan()
            anything = torch.logical_and(self._ever_finite, self._ever_nan)
            if anything.any():
                allowed, reasons = allowed.where(~anything, math.inf), own
        self.pair = replace(pair, allowed=allowed, reasons=pair.reasons | reasons)

    def free_if_unrepeatable(self, again: Answer) -> None:
        """Randomness that no operator shows, such as Python's own, has no known bounds."""
        pair = self.pair
        if (other := self._in(again)) is None:
            return
        apart = pair.distance_to(other).where(pair.allowed.isfinite(), 0)
        # A library that sums in another order each time is not random.
        if numbers.largest_finite(apart) > 1e-3 * numbers.largest_finite(_magnitude(other)):
            finite = torch.full_like(pair.allowed, torch.finfo(torch.float64).max)
            reasons = frozenset([unspecified.RANDOM])
            self.pair = replace(pair, allowed=finite, reasons=reasons)

    def _in(self, answer: Answer) -> torch.Tensor | None:
        return numbers.counterpart(answer.get(self.pair.path), self.pair.expected)


def _magnitude(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double().abs().nan_to_num(nan=0.0, posinf=0.0)
