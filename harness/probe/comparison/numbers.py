"""Outputs in the one form that is compared: float64, or int64 for integers and booleans."""

from __future__ import annotations

import math
from typing import Any

import torch

from harness.probe import values


def as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, (int, float)):
        # A Python float came out of a float32 tensor more often than not.
        return torch.tensor(value, dtype=torch.float32 if isinstance(value, float) else None)
    return value if isinstance(value, torch.Tensor) else None


def widen(tensor: torch.Tensor) -> torch.Tensor:
    """Complex numbers become pairs."""
    tensor = values.dense(tensor)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype == torch.bool:
        # A kernel can leave any byte in a bool.
        return (tensor.view(torch.uint8) != 0).long()
    return tensor.double() if tensor.is_floating_point() else tensor.long()


def counterpart(value: Any, like: torch.Tensor) -> torch.Tensor | None:
    """An output of another run, widened, if it has the shape of `like`."""
    tensor = as_tensor(value)
    widened = None if tensor is None else widen(tensor)
    return widened if widened is not None and widened.shape == like.shape else None


def distance(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Elementwise. NaN and each infinity are infinitely far from all but themselves."""
    apart = (left.double() - right.double()).abs().nan_to_num(nan=math.inf, posinf=math.inf)
    # float64 cannot tell large integers apart.
    apart = apart if left.is_floating_point() else apart.clamp(min=1)
    return apart.where(~values.identical(left, right), 0)


def largest_finite(tensor: torch.Tensor) -> float:
    return float(tensor.nan_to_num(nan=0.0, posinf=0.0).max()) if tensor.numel() else 0.0
