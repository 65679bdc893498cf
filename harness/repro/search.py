"""Finds a small subsequence that still fails. Pure: it only asks `fails`."""

from collections.abc import Callable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def reductions(
    items: tuple[_T, ...], fails: Callable[[tuple[_T, ...]], bool]
) -> Iterator[tuple[_T, ...]]:
    """Ever smaller subsequences that fail. No one item can be taken from the last of them.

    This is delta debugging, with one change for graphs in topological order: the windows that
    are tried overlap by half, so that neighbours which fail together are never parted. Finding
    one culprit among n items takes candidates of about 2n items in all.
    """
    pieces = 2
    while len(items) > 1:
        size = -(-len(items) // pieces)
        starts = range(0, len(items), size)
        windows = [items[start : start + size] for start in starts]
        straddling = [items[start - size // 2 :][:size] for start in starts[1:] if size > 1]
        rests = [items[:start] + items[start + size :] for start in starts if pieces > 2]
        if smaller := next(filter(fails, windows + straddling if pieces == 2 else []), None):
            items, pieces = smaller, 2
        elif smaller := next(filter(fails, rests), None):
            items, pieces = smaller, max(pieces - 1, 2)
        elif size == 1:
            return
        else:
            pieces = min(2 * pieces, len(items))
            continue
        yield items
