"""Scripts, shipped files and the gate, on a small model and on one twenty times as deep."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.core import plain_environment
from benchmarks.measure import NEWEST, ROOT, WORKERS, Row, harness, installed, timed
from harness.project import Project
from harness.stacks import Stacks
from tests.stacks.git_repository import GitRepository

_MODEL = """
import torch
from torch import nn

def build():
    layers = [layer for _ in range({0}) for layer in (nn.Linear(512, 512), nn.LayerNorm(512))]
    return nn.Sequential(*layers).eval(), (torch.randn(16, 512),)
"""
_CASE = """
from harness import Case, case
from model import build

@case(flows=["xnnpack"])
def chain():
    return Case(*build())
"""
_LOWERING = """
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from model import build

model, args = build()
program = torch.export.export(model, args)
edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
edge.to_executorch().save("a.pte")
print(model(*args), Runtime.get().load_program("a.pte").load_method("forward").execute(args))
"""
_LOADING = """
import torch
from executorch.runtime import Runtime

print(Runtime.get().load_program("a.pte").load_method("forward").execute([torch.randn(16, 512)]))
"""
_ON_NEWEST = ("--stack", NEWEST)


def rows(scratch: Path) -> Iterator[Row]:
    stacks = Stacks(Project.find(ROOT))
    with stacks.use(*stacks.resolve(NEWEST)) as stack:
        for blocks in (2, 40):
            yield from _on_a_model(scratch / str(blocks), blocks, stack.python)
    yield Row("`init`", harness("init", cwd=scratch).seconds, "")
    # The first one may install the flows' packages.
    _, again = (harness("flows", *_ON_NEWEST, cwd=scratch) for _ in range(2))
    yield Row("`flows`", again.seconds, "")
    options = ("--minutes", "1", "--seed", "1", "-n", str(WORKERS), "--json")
    found = json.loads(harness("explore", *_ON_NEWEST, *options, cwd=scratch).output)
    pace = 60 * found["programs"] / found["search_seconds"]
    yield Row("`explore`, while it searches", f"{pace:.0f} programs a minute", "")


def _on_a_model(project: Path, blocks: int, python: Path) -> Iterator[Row]:
    """The baseline is a plain script that lowers and runs the model, or only runs its file."""
    repository = GitRepository(project)
    files = {"cases/chain.py": _CASE, "lowering.py": _LOWERING, "loading.py": _LOADING}
    repository.commit("Start", files | {"pyproject.toml": "", "model.py": _MODEL.format(blocks)})
    # The first one brings the stack into the page cache.
    _, lowering, loading = (
        timed([python, script], project, plain_environment(python), [0]).seconds
        for script in ("lowering.py", "lowering.py", "loading.py")
    )

    def row(work: str, baseline: float, *command: str) -> Row:
        done = installed(*command, *_ON_NEWEST, "--rerun", cwd=project)
        assert done.code == 0, done.output + done.errors
        return Row(f"{work}, {2 * blocks} layers", done.seconds, "", baseline)

    yield row("`run` on a case", lowering, "harness", "run", "cases")
    yield row("the same under pytest", lowering, "pytest", "cases")
    yield row("`run` on the script", lowering, "harness", "run", "lowering.py")
    yield row("`run` on the `.pte`", loading, "harness", "run", "a.pte")
    yield row("`run --measure`", lowering, "harness", "run", "cases", "--measure")
    repository.write({"model.py": ("randn", "rand")})
    yield row("`run --against HEAD`", 2 * lowering, "harness", "run", "cases", "--against", "HEAD")
