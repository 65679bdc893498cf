"""The geometry of step charts, in which each stack has a slot of equal width."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import isfinite, log10

from harness.records import Stack
from harness.report.words import short_name

# The plot's edges, in the units of the view box in templates/macros.html.
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 316, 10, 90

# The first and last stack, by index, and the value on them.
Level = tuple[int, int, float]


@dataclass(frozen=True)
class Series:
    name: str
    # Picks the colour and the dashes.
    style: int
    levels: list[Level]
    # Index of a stack -> what happened there.
    steps: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Line:
    name: str
    style: int
    path: str
    latest: str
    steps: list[tuple[int, int, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    # The labels at the ends of both axes.
    low: str
    high: str
    first: str
    last: str


def chart(
    title: str,
    stacks: Sequence[Stack],
    series: Iterable[Series],
    label: Callable[[float], str],
    *,
    bottom: float = 0,
    top: float | None = None,
    logarithmic: bool = False,
) -> Chart | None:
    """None if there is nothing to draw. Levels that are not finite are left out."""
    drawn = [(one, [level for level in one.levels if isfinite(level[2])]) for one in series]
    values = [level[2] for _, levels in drawn for level in levels]
    if not values:
        return None
    high = top or max(0, *values) or 1
    low = min(filter(None, values), default=high) / 10 if logarithmic else min(bottom, *values)
    y, xs = _scale(low, high, logarithmic), _edges(len(stacks))
    lines = [
        Line(one.name, one.style, _path(own, xs, y), label(own[-1][2]), _steps(one, own, xs, y))
        for one, own in drawn
        if own
    ]
    ends = label(low if min(values) else 0), label(high)
    return Chart(title, lines, *ends, short_name(stacks[0]), short_name(stacks[-1]))


def area(levels: list[Level], stacks: int) -> str:
    """The outline of levels that cover every stack. The highest reaches a third of the plot."""
    xs, y = _edges(stacks), _scale(0, 3 * max(level[2] for level in levels) or 1)
    return f"{_path(levels, xs, y)}V{_BOTTOM}H{_LEFT}Z"


def _scale(low: float, high: float, logarithmic: bool = False) -> Callable[[float], int]:
    height = _BOTTOM - _TOP
    if not logarithmic:
        return lambda value: round(_BOTTOM - height * (value - low) / (high - low))
    decades = log10(high) - log10(low)
    return lambda value: round(_BOTTOM - height * (log10(max(value, low)) - log10(low)) / decades)


@cache
def _edges(stacks: int) -> list[int]:
    return [round(_LEFT + (_RIGHT - _LEFT) * index / stacks) for index in range(stacks + 1)]


def _path(levels: list[Level], xs: list[int], y: Callable[[float], int]) -> str:
    parts, end, height = [], -1, None
    for first, last, value in levels:
        level = y(value)
        if first != end:
            parts.append(f"M{xs[first]} {level}")
        elif level != height:
            parts.append(f"V{level}")
        else:
            parts.pop()
        end, height = last + 1, level
        parts.append(f"H{xs[end]}")
    return "".join(parts)


def _steps(
    series: Series, levels: list[Level], xs: list[int], y: Callable[[float], int]
) -> list[tuple[int, int, str]]:
    return [
        (xs[index], y(next((level for level in levels if level[1] >= index), levels[-1])[2]), text)
        for index, text in series.steps.items()
    ]
