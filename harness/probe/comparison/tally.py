"""The error metrics of a cell, over its calls and outputs."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace

import torch


@dataclass(frozen=True)
class Tally:
    calls: int = 0
    max_error: float | None = None
    # Of the worst output.
    sqnr: float | None = None
    float_sqnr: float | None = None

    def including(
        self,
        actual: torch.Tensor,
        expected: torch.Tensor,
        counted: torch.Tensor,
        unquantized: torch.Tensor | None,
    ) -> Tally:
        counted = counted & actual.isfinite() & expected.isfinite()
        if not counted.any():
            return self
        actual, expected = actual[counted].double(), expected[counted].double()
        error = min(float((actual - expected).abs().max()), sys.float_info.max)
        against_float = (
            None if unquantized is None else _sqnr(actual, unquantized[counted].double())
        )
        return replace(
            self,
            max_error=max(error, self.max_error or 0.0),
            sqnr=_lowest(self.sqnr, _sqnr(actual, expected)),
            float_sqnr=_lowest(self.float_sqnr, against_float),
        )


def _sqnr(actual: torch.Tensor, expected: torch.Tensor) -> float | None:
    ratio = float(expected.norm() / (actual - expected).norm())
    return round(20 * math.log10(ratio), 2) if 0 < ratio < math.inf else None


def _lowest(*numbers: float | None) -> float | None:
    return min((number for number in numbers if number is not None), default=None)
