"""Random choices that are the same on every Python."""

import random
from collections.abc import Iterable, Mapping
from typing import TypeVar

_T = TypeVar("_T")


class Unfit(Exception):
    """A rule cannot be applied to these values. The generator tries another."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


class Dice:
    """Choices made from `Random.random` alone, the one method whose sequence Python promises."""

    def __init__(self, seed: int) -> None:
        self._draw = random.Random(seed).random

    def chance(self, odds: float) -> bool:
        return self._draw() < odds

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        need(low <= high)
        return low + int(self._draw() * (high - low + 1))

    def among(self, options: Iterable[_T]) -> _T:
        listed = list(options)
        return listed[self.between(0, len(listed) - 1)]

    def pick(self, *options: _T) -> _T:
        return self.among(options)

    def maybe(self, odds: float, *options: _T) -> _T | None:
        """One of the options, or None, which leaves an argument at its default."""
        return self.among(options) if self.chance(odds) else None

    def weighted(self, weights: Mapping[_T, int]) -> _T:
        return self.among(option for option, weight in weights.items() for _ in range(weight))

    def shuffled(self, options: Iterable[_T]) -> list[_T]:
        return sorted(options, key=lambda _: self._draw())
