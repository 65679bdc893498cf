"""A program while it is being made, and what all rules use to add to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.generator.dice import Dice, need
from harness.generator.program import Leaf, Role, Statement
from harness.generator.values import (
    DYNAMIC,
    LIMITS,
    Bounds,
    Shape,
    Variable,
    broadcast,
    fits,
    most_elements,
)

_MOST_ELEMENTS, _HIGHEST_RANK = 6000, 6
# More than bfloat16 rounds by.
_ROUNDING = 0.02
_FLOAT_RANGES: dict[Bounds, int] = {(-2, 2): 8, (-8, 8): 4, (0.5, 4): 2, (-0.75, 0.75): 1}
_EXTREME_RANGES: list[Bounds] = [(-120, 120), (-20000, 20000), (2000, 9000), (-0.002, 0.002)]


@dataclass
class Sketch:
    """Collects a program's leaves and statements. It refuses a result that may overflow."""

    dice: Dice
    # The odds that a new tensor has extreme values, another dtype, or is laid out channels-last.
    extreme: float = 0
    mixed: float = 0
    channels_last: float = 0
    leaves: list[Leaf] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    # What later statements may take.
    values: list[Variable] = field(default_factory=list)

    def add(
        self,
        operator: str,
        code: str,
        like: Variable,
        *,
        dtype: str | None = None,
        shape: Shape | None = None,
        bounds: Bounds | None = None,
    ) -> Variable:
        """`code` is an expression, or lines that set `$`. The result is `like` unless told."""
        dtype, shape = dtype or like.dtype, like.shape if shape is None else shape
        bounds = _widened(bounds, dtype) if bounds else like.bounds
        # A result with one possible value would hide every fault before it.
        need(fits(bounds, dtype) and bounds[0] < bounds[1])
        need(most_elements(shape) <= _MOST_ELEMENTS and len(shape) <= _HIGHEST_RANK)
        result = Variable(f"v{len(self.statements)}", dtype, shape, bounds)
        lines = code if "$" in code else f"$ = {code}"
        self.statements.append(Statement(result, lines.replace("$", result.name), operator))
        self.values.append(result)
        return result

    def leaf(
        self, dtype: str, shape: Shape, bounds: Bounds | None = None, role: Role | None = None
    ) -> Variable:
        """A new tensor, which only the rule that asked for it knows."""
        dice = self.dice
        need(most_elements(shape) <= _MOST_ELEMENTS)
        roles: dict[Role, int] = {"input": 5, "parameter": 2, "buffer": 1, "constant": 1}
        role = "input" if DYNAMIC in shape else role or dice.weighted(roles)
        if role == "parameter" and "float" not in dtype:
            role = "buffer"
        low, high = bounds = bounds or self._usual_bounds(dtype)
        need(fits(bounds, dtype))
        is_coarse = low % 0.5 == high % 0.5 == 0 and dice.chance(0.2)
        is_last = len(shape) == 4 and role == "input" and dice.chance(self.channels_last)
        name = f"{'x' if role == 'input' else 'self.w'}{len(self.leaves)}"
        value = Variable(name, dtype, shape, bounds)
        self.leaves.append(
            Leaf(value, role, dice.between(0, 999), 0.5 if is_coarse else 0, is_last)
        )
        return value

    def weight(self, like: Variable, shape: Shape, bounds: Bounds) -> Variable:
        """Mostly a parameter, since backends take layers only then."""
        roles: dict[Role, int] = {"parameter": 20, "buffer": 1, "constant": 1, "input": 1}
        return self.leaf(like.dtype, shape, bounds, self.dice.weighted(roles))

    def alike(self, like: Variable, shape: Shape) -> Variable:
        """A value of this shape and `like`'s dtype, by preference one that has a user already."""
        known = [v for v in self.values if (v.dtype, v.shape) == (like.dtype, shape)]
        if known and self.dice.chance(0.6):
            return self.dice.among(known)
        return self.leaf(like.dtype, shape)

    def partner(
        self, like: Variable, dtype: str | None = None, bounds: Bounds | None = None
    ) -> Variable:
        """A value that broadcasts with `like`. One with `bounds` is always new."""
        dice, dtype = self.dice, dtype or like.dtype
        known = [
            value
            for value in self.values
            if value.dtype == dtype and broadcast(value.shape, like.shape) is not None
            if value is not like or dice.chance(0.15)
        ]
        if known and not bounds and dice.chance(0.65):
            return dice.among(known)
        shape = like.shape
        if dice.chance(0.45):
            shape = tuple(dice.pick(size, 1) for size in shape)[dice.between(0, like.rank) :]
        elif dice.chance(0.1):
            shape = (2, *(3 if size == 1 else size for size in shape))
        return self.leaf(dtype, shape, bounds)

    def positive(self, value: Variable) -> Variable:
        """The value itself if it keeps clear of zero, and else one made from it that does."""
        if value.low >= 0.05:
            return value
        need(value.is_number)
        return self.add("abs", f"{value}.abs() + 1", value, bounds=(1, value.peak + 1))

    def spelled(self, dim: int, rank: int) -> int:
        """The dimension, counted from either end."""
        return dim - rank if self.dice.chance(0.4) else dim

    def _usual_bounds(self, dtype: str) -> Bounds:
        least, most = LIMITS[dtype]
        is_extreme = self.dice.chance(self.extreme)
        if "float" in dtype:
            return (
                self.dice.among(_EXTREME_RANGES)
                if is_extreme
                else self.dice.weighted(_FLOAT_RANGES)
            )
        if is_extreme:
            return self.dice.pick((least, most), (most // 4, most // 2 + 1))
        return max(least, -9), min(most, 9)


# Adds one operation on a value to the sketch, and gives its result, or raises `Unfit`.
Rule = Callable[[Sketch, Variable], Variable]


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Source code. Keywords that are None are left out."""
    named = [f"{key}={value}" for key, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(str, arguments), *named])})"


def _widened(bounds: Bounds, dtype: str) -> Bounds:
    low, high = bounds
    if "float" not in dtype:
        return math.floor(low), math.ceil(high)
    # Three digits, so that the last bit of a machine's `exp` decides nothing.
    low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
    return float(f"{low:.3g}"), float(f"{high:.3g}")
