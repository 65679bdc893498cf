"""Timings are noisy, so only a step that holds over several stacks counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from harness.analysis.metrics import Thresholds, has_grown
from harness.analysis.rows import Cell
from harness.records import Stack


@dataclass(frozen=True)
class TimingStep:
    """A cell became slower between two stacks, and stayed so."""

    cell: Cell
    before: Stack
    after: Stack
    # Medians of the seconds on each side.
    was: float
    now: float


def step(
    earlier: Sequence[float], later: Sequence[float], limits: Thresholds
) -> tuple[float, float] | None:
    """Both medians, if there are enough times and each later one is well above each earlier one."""
    if min(len(earlier), len(later)) < limits.time_stacks:
        return None
    return (median(earlier), median(later)) if _above(max(earlier), min(later), limits) else None


def steps(seconds: Sequence[float], limits: Thresholds) -> Iterator[tuple[int, float, float]]:
    """The index of the first slow time of each step, and both medians."""
    width = limits.time_stacks
    if seconds and _above(min(seconds), max(seconds), limits):
        for i in range(width, len(seconds) - width + 1):
            if seconds[i] - seconds[i - 1] > limits.min_seconds and (
                found := step(seconds[i - width : i], seconds[i : i + width], limits)
            ):
                yield i, *found


def _above(was: float, now: float, limits: Thresholds) -> bool:
    return has_grown(was, now, limits.min_seconds, limits.time_percent)
