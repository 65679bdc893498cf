"""Delta debugging over the packages that differ across a boundary. Pure.

A mix is the earlier stack with some of the later one's packages, and is named by those. A package
is blamed only if two stacks that differ in it alone gave the two outcomes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from harness.packages import CORE, UNDER_TEST

Swapped = frozenset[str]

# Enough to clear the usual suspects and halve sixty others down to one.
MOST_MIXES = 12


class Side(Enum):
    """Which of the boundary's two outcomes a mix gave."""

    BEFORE = auto()
    AFTER = auto()
    NEITHER = auto()


@dataclass(frozen=True)
class Blame:
    """The package behind a change, as far as the mixes tell."""

    package: str | None = None
    # Without a package: those among which the cause lies.
    undecided: tuple[str, ...] = ()
    # No one of the undecided packages brings the change by itself.
    jointly: bool = False


@dataclass(frozen=True)
class Swaps:
    """The mixes tried so far for one cell, which decide the next one and the blame."""

    differing: Swapped
    tried: Mapping[Swapped, Side]

    @property
    def sides(self) -> dict[Swapped, Side]:
        return {frozenset(): Side.BEFORE, self.differing: Side.AFTER, **self.tried}

    def closest(self) -> tuple[Swapped, Swapped]:
        """The nearest two mixes with the earlier and the later outcome, one inside the other."""
        lows, highs = self._on(Side.BEFORE), self._on(Side.AFTER)
        return min(
            ((low, high) for low in lows for high in highs if low < high),
            key=lambda pair: (len(pair[1] - pair[0]), len(pair[0]), *map(sorted, pair)),
            default=(frozenset(), self.differing),
        )

    def next(self) -> Swapped | None:
        if len(self.tried) >= MOST_MIXES:
            return None
        sides = self.sides
        return next((mix for mix in self._candidates() if mix not in sides), None)

    def blame(self) -> Blame:
        low, high = self.closest()
        suspects = high - low
        if len(suspects) != 1:
            return Blame(undecided=ranked(suspects))
        if self.sides.get(suspects) is Side.BEFORE:
            company = min((mix for mix in self._on(Side.AFTER) if suspects < mix), key=len)
            jointly = all(self.sides.get(frozenset([name])) is Side.BEFORE for name in company)
            return Blame(undecided=ranked(company), jointly=jointly)
        return Blame(package=min(suspects))

    def _on(self, side: Side) -> list[Swapped]:
        return [mix for mix, found in self.sides.items() if found is side]

    def _candidates(self) -> Iterator[Swapped]:
        low, high = self.closest()
        suspects = high - low
        if len(suspects) == 1:
            # It may need one of the packages that were swapped before it.
            yield suspects
            if self.sides.get(suspects) is Side.BEFORE and len(high) > 2:
                pairs = [suspects | {name} for name in UNDER_TEST if name in low]
                if Side.AFTER not in map(self.sides.get, pairs):
                    yield from pairs
            return
        yield from (frozenset([name]) for name in CORE if name in suspects)
        yield low | suspects.intersection(CORE)
        yield low | suspects.intersection(UNDER_TEST)
        others = sorted(suspects.difference(UNDER_TEST))
        parts = [[name] for name in reversed(UNDER_TEST) if name in suspects]
        parts += [others[: len(others) // 2], others[len(others) // 2 :]]
        for part in parts:
            yield high.difference(part)
            yield low.union(part)


def ranked(packages: Swapped) -> tuple[str, ...]:
    """The usual suspects first."""
    return (
        *(name for name in UNDER_TEST if name in packages),
        *sorted(packages.difference(UNDER_TEST)),
    )
