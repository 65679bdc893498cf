"""Which commits to try next, on which wheel, and what the tries so far prove. Pure.

A position is a state of the source: 0 is the older build's and the last is the newer build's.
Step i leads from position i to i + 1. A carrier is a wheel that a position's Python is laid over.
Outcomes are compared on one carrier only, since two carriers differ in their native code too.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate, pairwise
from typing import NamedTuple

from harness.bisect.swaps import Side

# Between untestable commits there is seldom a testable one, so the looking stops at this many.
_MOST_UNTESTABLE = 16


class Carrier(Enum):
    """Newer first: old Python imports on a new wheel more often than the reverse."""

    NEWER = auto()
    OLDER = auto()


class Try(NamedTuple):
    """One position's Python over one wheel."""

    carrier: Carrier
    position: int


class Flip(NamedTuple):
    """Two positions that gave the old and the new outcome, with no verdict between them."""

    carrier: Carrier
    before: int
    after: int

    @property
    def steps(self) -> int:
        return self.after - self.before

    @property
    def sides(self) -> tuple[Try, Try]:
        return Try(self.carrier, self.before), Try(self.carrier, self.after)


@dataclass
class CommitSearch:
    """One cell's search. It is over when `wanted` is empty.

    The weights only decide the order of the tries. A flip of one step is found whatever they are.
    """

    # How likely each step is to bring the change. All are positive.
    weights: Sequence[float]
    # The position of the merge base. Those before it are on the older release's own branch.
    base: int = 0
    carriers: Sequence[Carrier] = tuple(Carrier)
    seen: dict[Try, Side] = field(default_factory=dict)

    def flip(self) -> Flip | None:
        """The narrowest on any carrier."""
        flips = [flip for carrier in self.carriers for flip in self._flips(carrier)]
        return min(flips, key=lambda flip: (flip.steps, -flip.after), default=None)

    def follows_the_wheel(self) -> bool:
        """Whether the same Python gave the old outcome on one wheel and the new on the other."""
        # Each wheel, with the Python that it came with, has shown its outcome already.
        old = {0, *self._positions(Carrier.OLDER, Side.BEFORE)}
        new = {len(self.weights), *self._positions(Carrier.NEWER, Side.AFTER)}
        return len(self.carriers) > 1 and self.flip() is None and bool(old & new)

    def bounds(self) -> tuple[int, int]:
        """The positions between which the change lies, if it is in the Python at all."""
        if flip := self.flip():
            return flip.before, flip.after
        after = min(self._positions(Carrier.NEWER, Side.AFTER), default=len(self.weights))
        earlier = (p for p in self._positions(Carrier.OLDER, Side.BEFORE) if p < after)
        return max(earlier, default=0), after

    def wanted(self, most: int) -> list[Try]:
        """Up to `most` tries on one carrier, which can run side by side."""
        flip = self.flip()
        if flip and flip.steps == 1:
            return []
        for carrier in self.carriers:
            if (
                positions := self._within(carrier, flip, most)
                if flip
                else self._ends(carrier, most)
            ):
                return [Try(carrier, position) for position in positions[:most]]
        for carrier in () if flip or self.follows_the_wheel() else self.carriers:
            if positions := self._towards_the_untestable(carrier, most):
                return [Try(carrier, position) for position in positions]
        return []

    def can_use(self, attempt: Try) -> bool:
        """Whether a try that another cell wants tells this one something."""
        low, high = self.bounds()
        is_open = attempt not in self.seen and bool(self.wanted(1))
        return is_open and attempt.carrier in self.carriers and low <= attempt.position <= high

    def _positions(self, carrier: Carrier, *sides: Side) -> list[int]:
        return sorted(p for (c, p), side in self.seen.items() if c is carrier and side in sides)

    def _flips(self, carrier: Carrier) -> list[Flip]:
        judged = self._positions(carrier, Side.BEFORE, Side.AFTER)
        return [
            Flip(carrier, low, high)
            for low, high in pairwise(judged)
            if self.seen[Try(carrier, low)] is Side.BEFORE
            and self.seen[Try(carrier, high)] is Side.AFTER
        ]

    def _untried(self, carrier: Carrier, *positions: int) -> list[int]:
        return [p for p in dict.fromkeys(positions) if Try(carrier, p) not in self.seen]

    def _ends(self, carrier: Carrier, most: int) -> list[int]:
        last = len(self.weights)
        if ends := self._untried(carrier, self.base, last):
            # Most changes show on the first carrier, so a spare core starts on the search.
            spare = most - len(ends) if carrier is self.carriers[0] and self.base < last else 0
            return self._untried(carrier, *ends, *self._cuts(self.base, last, spare))
        # The old outcome may come from a commit that only the older release's branch has.
        is_old_there = self.seen[Try(carrier, self.base)] is Side.BEFORE
        return [] if is_old_there else self._untried(carrier, 0)

    def _within(self, carrier: Carrier, flip: Flip, most: int) -> list[int]:
        if ends := self._untried(carrier, flip.before, flip.after):
            return ends
        inside = range(flip.before, flip.after + 1)
        untestable = [p for p in self._positions(carrier, Side.NEITHER) if p in inside]
        tried = [p for p in self._positions(carrier, *Side) if p in inside]
        gaps = []
        for low, high in pairwise(tried):
            sides = self.seen[Try(carrier, low)], self.seen[Try(carrier, high)]
            is_open = sides[0] is not Side.AFTER and sides[1] is not Side.BEFORE
            if high - low > 1 and is_open:
                blind = sides == (Side.NEITHER, Side.NEITHER)
                gaps.append((blind, -sum(self.weights[low:high]), low, high))
        if not gaps:
            return []
        blind, _, low, high = min(gaps)
        given_up = blind and (carrier is not flip.carrier or len(untestable) >= _MOST_UNTESTABLE)
        return [] if given_up else self._cuts(low, high, most)

    def _towards_the_untestable(self, carrier: Carrier, most: int) -> list[int]:
        """One end cannot be tested on this carrier: go from the other as far as it carries."""
        for low, high in pairwise(self._positions(carrier, *Side)):
            sides = self.seen[Try(carrier, low)], self.seen[Try(carrier, high)]
            if high - low > 1 and sides in (
                (Side.NEITHER, Side.AFTER),
                (Side.BEFORE, Side.NEITHER),
            ):
                return self._cuts(low, high, most)
        return []

    def _cuts(self, low: int, high: int, most: int) -> list[int]:
        """Positions strictly between the two, that split the steps' weight most evenly."""
        sums = list(accumulate(self.weights[low:high]))
        cuts: list[int] = []
        for part in range(1, most + 1):
            share = sums[-1] * part / (most + 1)
            step = bisect_left(sums, share)
            is_nearer_its_end = sums[step] - share < self.weights[low + step] / 2
            around = (
                [low + step + 1, low + step] if is_nearer_its_end else [low + step, low + step + 1]
            )
            cuts += [p for p in around if low < p < high and p not in cuts][:1]
        return cuts
