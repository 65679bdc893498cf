"""What should have run on a stack, and did not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.records import Failure, Run


@dataclass(frozen=True)
class Coverage:
    # The stack could not be imported.
    broken: Failure | None = None
    shards: int = 1
    # Shards that never started, and cells that the others planned and did not finish.
    missing_shards: tuple[int, ...] = ()
    missing_cells: int = 0


def coverage(runs: Sequence[Run], cells_run: int) -> Coverage:
    """From a stack's runs, oldest first, and how many of its cells have an outcome."""
    if not runs:
        return Coverage()
    if not cells_run and (broken := [run.broken for run in runs if run.broken]):
        return Coverage(broken=broken[-1])
    splits: dict[int, dict[int, int]] = defaultdict(dict)
    for run in runs:
        shard, shards = run.shard
        splits[shards][shard] = max(run.cells, splits[shards].get(shard, 0))
    # The widest run counts: a later look at a few cells does not make up for a lost shard.
    shards, planned = max(
        splits.items(),
        key=lambda split: (sum(split[1].values()) / len(split[1]) * split[0], -split[0]),
    )
    missing = tuple(shard for shard in range(1, shards + 1) if shard not in planned)
    return Coverage(None, shards, missing, max(0, sum(planned.values()) - cells_run))
