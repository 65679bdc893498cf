"""What is wrong with an output, in words. Fingerprints and known.toml depend on them."""

from __future__ import annotations

from typing import Any

import torch

from harness import Call
from harness.probe import values
from harness.probe.comparison import numbers
from harness.probe.comparison.spread import OutputPair

# In place of an output that one side lacks.
ABSENT = object()


def unlike(actual: Any, expected: Any) -> tuple[str, str] | None:
    """Why the two cannot be compared element by element, if so."""
    if actual is ABSENT or expected is ABSENT:
        return (
            "wrong structure",
            "it is missing" if actual is ABSENT else "eager has no such output",
        )
    kinds = [kind for kind in (torch.Tensor, (int, float)) if isinstance(expected, kind)]
    alike = isinstance(actual, kinds[0]) if kinds else type(actual) is type(expected)
    if not alike or (isinstance(expected, str) and actual != expected):
        return "wrong structure", f"{_summary(actual)}, expected {_summary(expected)}"
    actual, expected = numbers.as_tensor(actual), numbers.as_tensor(expected)
    if kinds and actual.dtype != expected.dtype:
        return "wrong dtype", f"{actual.dtype}, expected {expected.dtype}"
    if kinds and actual.shape != expected.shape:
        return "wrong shape", f"{list(actual.shape)}, expected {list(expected.shape)}"
    return None


def _summary(value: Any) -> str:
    return repr(value) if isinstance(value, str) else type(value).__name__


def wrong_elements(pair: OutputPair) -> tuple[str, str]:
    """The problem and its details, which name the worst element."""
    actual, expected, wrong = pair.actual, pair.expected, pair.wrong
    misplaced = wrong & ~(actual.isfinite() & expected.isfinite())
    distance = pair.error.where(misplaced if misplaced.any() else wrong, -1)
    worst = tuple((distance == distance.max()).nonzero()[0].tolist())
    form = ".8g" if expected.is_floating_point() else "d"
    details = (
        f"{int(wrong.sum())} of {wrong.numel()} elements differ; at {list(worst)} "
        f"got {actual[worst].item():{form}}, expected {expected[worst].item():{form}}"
    )
    if misplaced.any():
        return "misplaced NaN or infinity", details
    if expected.is_floating_point():
        details += f", allowed {float(pair.allowed[worst]):.2g}"
    return "wrong values", details


def call_context(calls: list[Call], index: int) -> str:
    """How that call differs from its method's example."""
    call = calls[index]
    example = next(other for other in calls if other.method == call.method)
    pairs = list(
        zip(*(values.tensors_in(values.inputs_of(c)) for c in (example, call)), strict=False)
    )
    if any(first.shape != this.shape for first, this in pairs):
        return " (size differs from the example)"
    if any(first.stride() != this.stride() for first, this in pairs):
        return " (strides differ from the example)"
    return ""
