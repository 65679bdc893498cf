"""The command, on real releases."""

import json

import pytest

from tests.runner.cli import NEWEST, OLDER, ROOT, Scratch

# Fails on every other run of the newer release.
COIN = """
@case(flows=["xnnpack"])
def coin():
    class Coin(torch.nn.Module):
        def forward(self, x):
            if torch.compiler.is_exporting() and version("executorch").startswith({newest!r}):
                with open({tosses!r}, "a") as tosses:
                    tosses.write(".")
                if os.path.getsize({tosses!r}) % 2:
                    raise RuntimeError("heads")
            return x + 1

    from importlib.metadata import version
    return Case(Coin(), (torch.ones(2),))
"""


@pytest.mark.stack
def test_blames_a_real_fix_calls_a_flake_flaky_and_then_answers_from_history(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.write("cases/gelu.py", (ROOT / "cases/past_bugs/xnn_gelu_tanh.py").read_text())
    scratch.cases("coin", COIN.format(newest=NEWEST, tosses=str(tmp_path / "tosses")))
    command = ["bisect", "--from", OLDER, "--to", NEWEST, "--flow", "xnnpack", "--json"]

    ran = scratch.harness(*command, "--markdown", "issue.md")
    assert ran.code == 0, ran.err
    answer = json.loads(ran.out)
    assert [(c["case"], c["kind"], c["before"], c["after"]) for c in answer["changes"]] == [
        ("xnn_gelu_tanh", "fix", OLDER, NEWEST)
    ]
    assert answer["flaky"] == [{"case": "coin", "flow": "xnnpack", "stack": NEWEST}]
    assert (answer["stacks_run"], answer["changes"][0]["package"]) == (2, "executorch")
    assert answer["swaps_run"] >= 1
    assert sorted(o.stack.name for o in scratch.stored() if o.fresh) == [OLDER, NEWEST]
    issue = (tmp_path / "issue.md").read_text()
    assert f"First good: `{NEWEST}`" in issue
    assert f"pytorch/executorch/compare/v{OLDER}...v{NEWEST}" in issue

    stored = len(scratch.stored())
    again = scratch.harness(*command, "-k", "gelu")
    assert json.loads(again.out) == answer | {"stacks_run": 0, "swaps_run": 0, "flaky": []}
    assert len(scratch.stored()) == stored
