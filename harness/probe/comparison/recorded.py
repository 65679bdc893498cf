"""Judges a program against results that were recorded, where there is no model to run again."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from harness import Call, Tolerance
from harness.probe.comparison import numbers
from harness.probe.comparison.eager import Eager
from harness.probe.comparison.judge import Judge
from harness.probe.comparison.reruns import Reruns
from harness.probe.comparison.spread import OutputPair

# The flat outputs of each call.
Results = list[list[Any]]


class Playback(torch.nn.Module):  # type: ignore[misc]
    """Stands in for eager: gives the recorded results, in order."""

    def __init__(self, results: Results, methods: Iterable[str]) -> None:
        super().__init__()
        self.results = list(results)
        for method in methods:
            setattr(self, method, self.play)

    def play(self, *_inputs: Any) -> list[Any]:
        return self.results.pop(0)


class RecordedJudge(Judge):
    """Allows each output its `leeway`, in place of what varied runs of eager would show."""

    def __init__(
        self, calls: Sequence[Call], results: Results, leeway: Results, tolerance: Tolerance | None
    ) -> None:
        playback = Eager(lambda: Playback(results, (call.method for call in calls)))
        super().__init__(playback, tolerance=tolerance)
        self._leeway = leeway

    def _widened(
        self, outputs: list[OutputPair], reruns: Reruns, fully: bool = False
    ) -> list[OutputPair]:
        return [
            pair
            if self._has_tolerance(pair)
            else replace(pair, allowed=pair.allowed + self._leeway[pair.call][int(pair.path)])
            for pair in outputs
        ]


def leeway_of(output: Any, others: Sequence[Any]) -> Any:
    """How far the same output of other runs is: one number for floats, else by element."""
    if (tensor := numbers.as_tensor(output)) is None:
        return 0.0
    own = numbers.widen(tensor)
    apart = torch.zeros(own.shape, dtype=torch.float64)
    for other in others:
        if (same := numbers.counterpart(other, own)) is not None:
            apart = torch.maximum(apart, numbers.distance(own, same))
    if own.is_floating_point():
        return numbers.largest_finite(apart)
    return apart.where(apart == 0, math.inf)
