"""Splits cases among shards."""

import heapq
import statistics
from collections.abc import Mapping

from harness.errors import UsageError


def parse_shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (
        index.strip().isdecimal() and count.strip().isdecimal() and 1 <= int(index) <= int(count)
    ):
        raise UsageError(f"--shard takes I/N with I from 1 to N, such as 2/4; not {text!r}")
    return int(index), int(count)


def split(seconds: Mapping[str, float | None], count: int) -> dict[str, int]:
    """Case -> shard, from 1. Longest first, each to the shard that has least so far.

    The result depends on nothing but `seconds`, so shards that see one history agree.
    """
    usual = statistics.median([known for known in seconds.values() if known] or [1.0])
    loads = [(0.0, shard) for shard in range(1, min(count, len(seconds)) + 1)]
    shards = {}
    for name in sorted(seconds, key=lambda name: (-(seconds[name] or usual), name)):
        load, shards[name] = loads[0]
        heapq.heapreplace(loads, (load + (seconds[name] or usual), shards[name]))
    return shards
