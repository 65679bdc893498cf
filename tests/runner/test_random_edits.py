"""Whatever is done to a project, a reused outcome is the one that running again gives."""

import random

import pytest

from harness.history import History
from harness.project import Project
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from tests.runner.cli import NEWEST, Scratch

pytestmark = pytest.mark.stack

CLOSED = """
import torch
from harness import Case, case
from team import sizes

MODELS = {{}}

class Registered(torch.nn.Module):
    def __init_subclass__(cls):
        MODELS[cls.__name__] = cls

class Encoder(Registered):
    def forward(self, x):
        return x.{}

@case(flows=["portable"])
def registered():
    return Case(MODELS["Encoder"](), (torch.ones(sizes.SIZE),))
"""
OPEN = """
import importlib
import torch
from harness import Case, case

@case(flows=["portable"])
def native():
    size, kind = torch.from_file("../outside", size=2, dtype=torch.uint8).tolist()
    model = torch.nn.ReLU() if kind % 2 else importlib.import_module("hidden").MODEL
    return Case(model, (torch.ones(size),))
"""
EDITS = {
    "cases/closed.py": [CLOSED.format(op) for op in ("relu()", "cummax(0).values", "sin()")],
    "src/team/sizes.py": ["SIZE = 2", "SIZE = 3", "SIZE = 2  # again"],
    "../outside": ["a1", "b1", "a2"],
    "cases/hidden.py": [f"import torch\nMODEL = torch.nn.{name}()" for name in ("Tanh", "ELU")],
}


def facts(result):
    outcome = result.outcome
    return outcome.state, outcome.inputs_digest, outcome.metrics.undelegated


def test_a_reused_outcome_never_differs_from_a_rerun(tmp_path):
    scratch, rng, reused = Scratch(tmp_path / "project"), random.Random(0), 0
    scratch.write("cases/open.py", OPEN)
    for name, versions in EDITS.items():
        scratch.write(name, versions[0])
    project = Project.find(scratch.root)
    with History.open(project.database) as history:
        first = Engine(project, history, Selection())
        (pin,) = first.stacks.resolve(NEWEST)
        with first.keeping(pin):
            for _ in range(14):
                engine = Engine(project, history, Selection(), workers=1)
                # One probe for all the runs, which would else each import the stack.
                engine._kept = first._kept
                cached = {c: r for c, r in engine.run(pin).results.items() if r.cached}
                truth = engine.experiment(pin, cached, held={}).results
                assert {c: facts(r) for c, r in cached.items()} == {
                    c: facts(r) for c, r in truth.items()
                }
                reused += len(cached)
                name = rng.choice(list(EDITS))
                scratch.write(name, rng.choice(EDITS[name]))
    assert 14 < reused < 24
