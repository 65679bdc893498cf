"""Values as Python source."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch

from harness import Case
from harness.probe import compat

_LONGEST_LITERAL = 1024


class Unspellable(Exception):
    """The message says what has no source."""


class Spelled(str):
    """Text that is source already."""


def spell(value: Any) -> str:
    if isinstance(value, (Spelled, torch.dtype, torch.layout, torch.memory_format)):
        return str(value)
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
        return repr(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spell(k)}: {spell(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(map(spell, value))
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    raise Unspellable(f"a {type(value).__name__} cannot be written as source")


def spell_tensor(tensor: torch.Tensor) -> str | None:
    """With its strides. None if it is too large."""
    tensor, shape = tensor.detach(), list(tensor.shape)
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    if not tensor.numel():
        return f"torch.empty({shape}{dtype})"
    if bool((tensor == (first := tensor.flatten()[0])).all()):
        source = f"torch.full({shape}, {spell(_shortest(first))}, dtype={tensor.dtype})"
    elif tensor.numel() <= _LONGEST_LITERAL:
        source = f"torch.tensor({spell(_shortest(tensor))}{dtype})"
    else:
        return None
    if tensor.is_contiguous():
        return source
    if tensor.is_contiguous(memory_format=torch.channels_last):
        return f"{source}.contiguous(memory_format=torch.channels_last)"
    return f"torch.empty_strided({shape}, {list(tensor.clone().stride())}{dtype}).copy_({source})"


def _shortest(tensor: torch.Tensor) -> Any:
    """Nested lists of the fewest digits that give the same float32."""
    if tensor.dtype != torch.float32:
        return tensor.tolist()
    return tensor.numpy().astype(str).astype(float).tolist()


def try_spell(value: Any) -> str | None:
    with contextlib.suppress(Unspellable):
        return spell(value)
    return None


def export_switches(case: Case) -> list[str]:
    """Context managers that set what the case's export context sets of torch's switches."""
    outside = compat.export_settings()
    with case.export_context():
        switches = [] if torch.is_grad_enabled() else ["torch.no_grad()"]
        for config, inside in compat.export_settings().items():
            if changed := {k: v for k, v in inside.items() if outside[config].get(k) != v}:
                switches.append(f"{config.__name__}.patch({spell(changed)})")
    return switches
