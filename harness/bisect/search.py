"""Where to look next in a sequence of builds, and what the looks so far prove. Pure."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import Generic, TypeVar

_T = TypeVar("_T")
# The untried positions among which one answer lies, in order.
Doubt = tuple[int, ...]


class Unknown(Enum):
    """Why a position that was tried says nothing."""

    # The build is at fault, which says little about its neighbours.
    BROKEN = auto()
    # The cell does not apply to it. At an end of the range, nor will it to those further out.
    ABSENT = auto()


@dataclass(frozen=True)
class Boundary:
    """Two tested positions, with no tested one between them."""

    before: int
    after: int
    # What `after` differs from: `before`, or an earlier position if small steps added up.
    reference: int


@dataclass(frozen=True)
class Search(Generic[_T]):
    """One cell's search over the positions `range(size)`.

    It is over when `doubts` is empty. Every position inside a boundary has then been tried and
    found unknown. One change among n testable positions takes at most ceil(log2 n) + 2 looks.
    """

    size: int
    seen: Mapping[int, _T | Unknown]
    # Takes the earlier value first. It need be neither symmetric nor transitive.
    differ: Callable[[_T, _T], bool]
    # There is no lower bound: step back from the last position until something differs.
    open_ended: bool = False

    @property
    def tested(self) -> dict[int, _T]:
        ordered = ((position, self.seen[position]) for position in sorted(self.seen))
        return {position: value for position, value in ordered if not isinstance(value, Unknown)}

    def boundaries(self) -> list[Boundary]:
        tested, found = self.tested, []
        start = min(tested, default=0)
        for before, after in pairwise(tested):
            for reference in dict.fromkeys((before, start)):
                if self.differ(tested[reference], tested[after]):
                    found.append(Boundary(before, after, reference))
                    start = after
                    break
        return found

    def doubts(self) -> list[Doubt]:
        """Each needs one more look, at any of its positions. The ends come first."""
        tested, boundaries = list(self.tested), self.boundaries()
        above = self._end(range(self.size - 1, max(tested, default=-1), -1), bool(tested))
        below: Doubt = ()
        if not self.open_ended:
            below = self._end(range(min(tested, default=self.size)), bool(tested))
        elif tested and not boundaries:
            below = self._step_back(tested[0])
        within = [self._untried(range(b.before + 1, b.after)) for b in boundaries]
        ends = [doubt for doubt in (below, above) if doubt]
        return ends or [doubt for doubt in within if doubt]

    def _end(self, inwards: range, any_tested: bool) -> Doubt:
        """What might move one end of the tested part further out."""
        absent = [i for i, p in enumerate(inwards) if self.seen.get(p) is Unknown.ABSENT]
        if not absent:
            return self._untried(inwards)[:1]
        if not any_tested:
            return self._untried(inwards[: absent[0]])[:1]
        return tuple(sorted(self._untried(inwards[absent[-1] :])))

    def _step_back(self, oldest_tested: int) -> Doubt:
        oldest = min(self.seen)
        if oldest == 0 or Unknown.ABSENT in map(self.seen.get, range(oldest, oldest_tested)):
            return self._end(range(oldest_tested), any_tested=True)
        return (max(0, oldest - max(1, self.size - 1 - oldest)),)

    def _untried(self, positions: range) -> Doubt:
        return tuple(position for position in positions if position not in self.seen)


def looks_left(doubts: Iterable[Doubt]) -> int:
    """If each distinct doubt hides one change, and no look serves two of them."""
    return sum(len(doubt).bit_length() for doubt in set(doubts))


def choose(
    doubts: Iterable[Doubt], ready: Callable[[int], bool], broken: Collection[int] = ()
) -> int | None:
    """The position that saves a look in most doubts. Among equals, one that is `ready`."""
    saved: dict[int, int] = {}
    bits: dict[int, float] = {}
    for doubt in set(doubts):
        for position, saves, tells in _worth(doubt):
            saved[position] = saved.get(position, 0) + saves
            bits[position] = bits.get(position, 0) + tells
    most = max(saved.values(), default=0)

    def merit(position: int) -> tuple[bool, int, float, int]:
        # Builds tend to stay broken for a few days.
        clearance = min((abs(position - other) for other in broken), default=0)
        return ready(position), clearance, bits[position], position

    return max((p for p in saved if saved[p] == most), key=merit, default=None)


def _worth(doubt: Doubt) -> Iterator[tuple[int, bool, float]]:
    """Each position, whether it shortens the worst case, and the bits it is expected to give."""
    for below, position in enumerate(doubt):
        above = len(doubt) - 1 - below
        shares = [(side + 1) / (len(doubt) + 1) for side in (below, above)]
        shortens = max(below, above).bit_length() < len(doubt).bit_length()
        yield position, shortens, -sum(share * math.log2(share) for share in shares)
