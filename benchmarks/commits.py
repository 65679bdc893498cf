"""From two releases to the commit, with no history and no commit laid over a wheel yet.

HARNESS_BENCH_SOURCE names a clone of pytorch/executorch. Without it, this group has no rows.
"""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.core import cells_of, plain_environment, plain_script
from benchmarks.measure import ROOT, Row, harness, timed
from harness.project import Project
from harness.runner.collect.cell import CellPlan
from harness.stacks import Pin, Stacks

_BUGS = {"xnn_gelu_tanh": ("0.6.0", "0.7.0"), "xnn_add_alpha": ("0.6.0", "0.7.0")}


def rows(scratch: Path) -> Iterator[Row]:
    if not (source := os.environ.get("HARNESS_BENCH_SOURCE")):
        return
    stacks = Stacks(Project.find(ROOT).with_sources({"executorch": source}))
    for bug, (older, newer) in _BUGS.items():
        for name in (older, newer):
            with stacks.use(Pin(name)) as stack:
                # Into the page cache, or the side that goes first would read the disk for both.
                timed([stack.python, "-c", "import executorch.exir"], scratch, codes=[0])
        file = ROOT / "cases" / "past_bugs" / f"{bug}.py"
        _remove_commits(stacks, newer)
        ends = ("--from", older, "--to", newer, "--source", f"executorch={source}")
        ours = harness("bisect", file, "--flow=xnnpack", *ends, "--json", cwd=scratch)
        (found,) = json.loads(ours.output)["changes"]
        _remove_commits(stacks, newer)
        start = time.perf_counter()
        (cell,) = cells_of(file, flows=("xnnpack",))
        commit, count = _binary_search(cell, older, newer, stacks, scratch)
        theirs = time.perf_counter() - start
        assert commit == found["commit"]["sha"], bug
        yield Row(f"`{bug}` bisected to one of {count:,} commits", ours.seconds, "2x", theirs)


def _remove_commits(stacks: Stacks, carrier: str) -> None:
    start, entries = f"{carrier}:with:executorch:at:", stacks.store.entries()
    stacks.store.remove([entry for entry in entries if entry.manifest().name.startswith(start)])


def _binary_search(
    cell: CellPlan, older: str, newer: str, stacks: Stacks, scratch: Path
) -> tuple[str, int]:
    """A new interpreter at each step, on environments as cheap as the harness's own."""

    def fails(commit: str) -> bool:
        pin = stacks.at(Pin(newer), "executorch", commit)
        with stacks.use(pin, imports_work=lambda _: True) as stack:
            environment = plain_environment(stack.python)
            return bool(timed(plain_script(stack.python, cell), scratch, environment, None).code)

    log = stacks.sources()["executorch"].repository.log(f"v{older}", f"v{newer}")
    commits = [log[0].parent, *(commit.sha for commit in log)]
    low, high = 0, len(log)
    last = fails(commits[high])
    assert fails(commits[low]) != last, cell.case
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(commits[middle]) == last else (middle, high)
    return commits[high], len(log)
