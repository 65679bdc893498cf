"""How near a program's results are to eager's, and to the float model's if it is quantized."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

import torch

# In decibels. Sound 4-bit language models have about 16; a wrong calibration leaves under 10.
DEFAULT_MIN_SQNR = 12.0
# Fewer values than this can lie near zero by chance, and say nothing of the signal's size.
_LEAST_VALUES = 8


@dataclass
class Accuracy:
    """The difference between two series of results, over the elements finite in both."""

    signal: float = 0.0
    noise: float = 0.0
    max_error: float = 0.0
    count: int = 0
    equal: int = 0

    def add(self, actual: torch.Tensor, expected: torch.Tensor) -> None:
        finite = actual.isfinite() & expected.isfinite()
        actual, expected = actual[finite].double(), expected[finite].double()
        if expected.numel():
            error = (actual - expected).abs()
            self.signal = math.hypot(self.signal, float(expected.norm()))
            self.noise = math.hypot(self.noise, float(error.norm()))
            self.max_error = min(max(self.max_error, float(error.max())), sys.float_info.max)
            self.count += error.numel()
            self.equal += int((error == 0).sum())

    @property
    def sqnr(self) -> float | None:
        """In decibels. An exact match has none, and neither has a result of all zeros."""
        ratio = self.signal / self.noise if self.noise else math.inf
        return round(20 * math.log10(ratio), 2) if 0 < ratio < math.inf else None

    def is_below(self, min_sqnr: float | None, is_discrete: bool) -> bool:
        """Labels are no signal, so by default they fail only if most of them have changed."""
        if self.sqnr is None:
            return False
        if min_sqnr is not None:
            return self.sqnr < min_sqnr
        if self.count < _LEAST_VALUES or (is_discrete and 2 * self.equal >= self.count):
            return False
        return is_discrete or self.sqnr < DEFAULT_MIN_SQNR


def lowest_sqnr(accuracies: list[Accuracy]) -> float | None:
    return min((a.sqnr for a in accuracies if a.sqnr is not None), default=None)
