"""`harness repro` on a wrong result in a small model, and in one ten times as deep."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, harness

# The last release on which XNNPACK computes the tanh GELU as the exact one.
_STACK = "1.5.1"
_CASE = """
import torch
from torch import nn
from harness import Case, case

@case(flows=["xnnpack"])
def chain():
    layers = [layer for _ in range({0}) for layer in (nn.Linear(16, 16), nn.LayerNorm(16))]
    return Case(nn.Sequential(*layers, nn.GELU("tanh")), (torch.randn(4, 16),))
"""


def rows(scratch: Path) -> Iterator[Row]:
    for blocks in (5, 50):
        (scratch / "chain.py").write_text(_CASE.format(blocks))
        for options in ([], ["--shrink"]):
            arguments = ["repro", "chain", "chain.py", "--stack", _STACK, *options]
            done = harness(*arguments, cwd=scratch)
            assert done.code == 0, done.errors
            yield Row(
                f"`{' '.join(['repro', *options])}`, {2 * blocks + 1} layers", done.seconds, ""
            )
