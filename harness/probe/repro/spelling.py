"""Values as Python source."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch

from harness import Case
from harness.probe import compat


class Unspellable(Exception):
    """The message says what has no source."""


class Code(str):
    """Text that is source already."""


def spell(value: Any) -> str:
    if isinstance(value, (Code, torch.dtype, torch.layout, torch.memory_format)):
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
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    raise Unspellable(f"a {type(value).__name__} cannot be written as source")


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
