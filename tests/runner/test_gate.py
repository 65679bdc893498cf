"""A team's own change, judged against their last commit, their budgets and the stopwatch."""

import pytest

from tests.runner.cli import Scratch
from tests.stacks.git_repository import GitRepository

pytestmark = pytest.mark.stack

CASES = """
from team import LAYERS, MODEL

@case(flows=["xnnpack"], budget={"pte_size": 2e6, "delegated_share": 1})
def deeper():
    layers = [torch.nn.Linear(512, 512) for _ in range(LAYERS)]
    return Case(torch.nn.Sequential(*layers), (torch.randn(64, 512),))

@case(flows=["portable"], budget={"partitions": 0})
def unchanged():
    return Case(torch.nn.ReLU(), (torch.randn(int(open("size.txt").read())),))

class Codec(torch.nn.Module):
    def forward(self, audio):
        return audio.relu()

    def decode(self, tokens, scale):
        return tokens.cumsum(0) * scale

@case(flows=["portable"])
def two_methods():
    return Case(
        Codec(),
        (torch.randn(4),),
        then=[Call((torch.randn(5),), {"scale": torch.ones(1)}, "decode")],
        method_dynamic_shapes={"decode": {"tokens": {0: torch.export.Dim("n", max=9)}}},
        options={"constant_methods": {"get_eos": 2, "get_scale": 0.5, "uses_cache": True}},
    )

@case(flows=["portable"])
def broken():
    return Case(Apply(MODEL), (torch.randn(4),))

@case(flows=["portable"])
def always_broken():
    return Case(Apply(lambda x: x if x.sum() else -x), (torch.randn(4),))
"""


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("gate"))
    scratch.cases("team_models", CASES)
    scratch.write("team.py", "LAYERS = 1\nMODEL = abs")
    scratch.write(".gitignore", "size.txt\nresults/\n")
    scratch.write("size.txt", "4")
    repository = GitRepository(scratch.root)
    repository.commit("First")
    scratch.write("team.py", "LAYERS = 4\nMODEL = lambda x: x if x.sum() else -x")
    status = repository.git("status", "--short")
    of_a_hook = {"GIT_DIR": "another.git", "GIT_INDEX_FILE": "another.index"}
    ran = scratch.run("--against", "HEAD", "--measure", "-n", "1", **of_a_hook)
    assert repository.git("status", "--short") == status
    return scratch, ran


def test_only_what_the_edit_broke_fails_the_run(gate):
    _, ran = gate
    assert (ran.code, ran.one("broken")["accepted"]) == (1, False), ran.err
    assert ran.one("always_broken")["accepted"]
    assert ran.one("unchanged")["regressions"] == []
    assert "since HEAD: regression: broken portable" in ran.err


def test_growth_is_held_to_the_revision_and_to_the_budget(gate):
    told = "\n".join(gate[1].one("deeper")["regressions"])
    for words in (".pte size grew", "runtime memory grew", "and its budget is 2,000,000"):
        assert words in told
    assert "delegated_share" not in told


def test_the_program_is_measured_without_the_exporter_and_the_figures_are_kept(gate):
    scratch, ran = gate
    metrics = ran.one("deeper")["metrics"]
    assert 4e6 < metrics["runtime_memory"] < 20e6 < metrics["peak_memory"]
    assert min(metrics["latency_ms"], metrics["load_ms"]) > 0
    stored = [o for o in scratch.stored() if o.case == "deeper"][-1].metrics
    assert (stored.latency_ms, stored.beside) == (metrics["latency_ms"], {})


def test_another_method_is_called_at_its_own_dynamic_sizes(gate):
    outcome = gate[1].one("two_methods")
    assert outcome["status"] == "passed", outcome["message"]
    assert outcome["metrics"]["calls"] >= 4


def test_an_unknown_revision_is_refused_before_anything_runs(gate):
    ran = gate[0].harness("run", "--against=--nowhere")
    assert (ran.code, "--nowhere" in ran.err, "to run" in ran.err) == (2, True, False)
