"""Programs that were made elsewhere, on real runtimes."""

import shutil
from pathlib import Path

import pytest

from tests.runner.cli import NEWEST, Scratch

pytestmark = [pytest.mark.stack, pytest.mark.slow]

# Its antialiased downscaling is wrong, and that of the newest is right.
MAKER = "1.1.0"

CASES = """
from harness import PteCase, Tolerance

def eager(x):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 4))(x)

@case(flows=["pte"], variants=["right", "off", "excused", "parts"])
def given(variant):
    x = torch.randn(2, 64)
    file = "split/split.pte" if variant == "parts" else "network.pte"
    return PteCase(
        f"../shipped/{file}",
        calls=[(x,)],
        outputs=[eager(x) * (1.001 if variant in ("off", "excused") else 1)],
        tolerance=Tolerance(rtol=0.01) if variant == "excused" else None,
    )

@case(flows=["pte"])
def wrong_size():
    return PteCase("../shipped/network.pte", calls=[(torch.ones(3, 64),)])

@case(flows=["portable"])
def wrong_flow():
    return PteCase("../shipped/network.pte")
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("shipped"))
    shutil.copy(Path(__file__).with_name("shipped") / "make_programs.py", scratch.root)
    scratch.run("make_programs.py", stack=MAKER)
    return scratch


@pytest.fixture(scope="module")
def both(team):
    files = ["downscale.pte", "many_kinds.pte", "apart/apart.pte", "split/split.pte"]
    return team.run(*(f"shipped/{name}" for name in files), "--stack", MAKER)


def test_the_oldest_runtime_is_the_reference_and_says_that_it_had_none(both):
    for name in ("many_kinds", "apart", "split"):
        old, new = both.one(name, "pte", MAKER), both.one(name, "pte", NEWEST)
        assert (old["status"], old["vacuous"]) == ("passed", True)
        assert "only loading and running were checked" in old["message"]
        assert (new["status"], new["vacuous"]) == ("passed", False)
        assert f"compared with the runtime of {MAKER}" in new["message"]
    # Twice `forward`, and the constant method.
    assert both.one("many_kinds", "pte", NEWEST)["metrics"]["calls"] == 3


def test_a_runtime_that_computes_something_else_fails(both):
    assert both.verdict("downscale", "pte", NEWEST) == ("failed", "compare")
    assert both.code == 1


def test_a_baseline_is_the_reference_even_if_it_is_newer(team):
    ran = team.run("shipped/downscale.pte", "--baseline", NEWEST, stack=MAKER)
    assert (ran.verdict("downscale"), ran.code) == (("failed", "compare"), 1)


def test_given_outputs_are_the_reference(team):
    team.cases("given", CASES)
    ran = team.run()
    for variant in ("right", "excused", "parts"):
        outcome = ran.one(f"given[{variant}]")
        assert (outcome["status"], outcome["vacuous"]) == ("passed", False)
    assert ran.verdict("given[off]") == ("failed", "compare")
    assert ran.one("wrong_size")["status"] == ran.one("wrong_flow")["status"] == "error"
    assert "forward takes (torch.float32 [2, 64])" in ran.one("wrong_size")["message"]
    assert 'flows=["pte"]' in ran.one("wrong_flow")["message"]


def test_a_faulty_file_or_a_made_up_input_is_not_blamed_on_the_runtime(team):
    whole = (team.root / "shipped/network.pte").read_bytes()
    (team.root / "cut.pte").write_bytes(whole[:-100])
    team.write("pointer.pte", "version https://git-lfs.github.com/spec/v1\n")
    shutil.copy(team.root / "shipped/apart/apart.pte", team.root / "alone.pte")
    ran = team.run("cut.pte", "pointer.pte", "alone.pte", "shipped/divide.pte")
    assert {outcome["status"] for outcome in ran.outcomes} == {"error"}
    assert "cut short" in ran.one("cut")["message"]
    assert "no ExecuTorch program" in ran.one("pointer")["message"]
    assert ".ptd" in ran.one("alone")["message"]
    assert "made up" in ran.one("divide")["message"]


def test_named_weights_are_used_and_measured(team):
    shutil.copy(team.root / "shipped/split/split.pte", team.root / "moved.pte")
    ran = team.run("moved.pte", *team.root.glob("shipped/split/*.ptd"), "--measure")
    assert ran.one("moved")["metrics"]["latency_ms"] > 0
