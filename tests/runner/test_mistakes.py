"""Slips in a case or a flow are the case's fault, and never pass unnoticed."""

import pytest

from tests.runner.cli import Scratch

pytestmark = pytest.mark.stack

CASES = """
OPTIONS = {
    "tolerance": {"tolerance": 1e-3},
    "option": {"options": {"edges": {}}},
    "shapes": {"dynamic_shapes": {"x": None}},
    "sound": {"options": {"our_own": 1}, "dynamic_shapes": {"input": None}},
}

@case(flows=["portable"], variants=["tolerance", "option", "shapes", "sound"])
def relu(slip):
    return Case(torch.nn.ReLU(), (torch.ones(2),), {}, **OPTIONS[slip])

@case(flows=["typo", "helped"])
def flows():
    return Case(torch.nn.ReLU(), (torch.ones(2),))
"""
FLOWS = """
from harness.probe.flows import Flow

class Typo(Flow):
    name = "typo"

    def partitioner(self, case):
        return []

class Helped(Typo):
    name = "helped"

    def passes(self, case):
        return self.partitioner(case)
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("mistakes"))
    scratch.cases("slips", CASES)
    scratch.write("flows/own.py", FLOWS)
    return scratch.run("-n", "1")


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        (["relu[tolerance]"], "write Tolerance("),
        (["relu[option]"], "write 'edge'"),
        (["relu[shapes]"], "forward takes input"),
        (["flows", "typo"], "the hook is partitioners"),
    ],
)
def test_a_slip_is_named(ran, cell, advice):
    assert (ran.code, ran.one(*cell)["status"]) == (2, "error")
    assert advice in ran.one(*cell)["message"]


def test_a_teams_own_options_and_helpers_are_no_slips(ran):
    assert ran.one("relu[sound]")["status"] == ran.one("flows", "helped")["status"] == "passed"
