"""A change is laid to the stack only if it stays when both stacks get the same case."""

import pytest

from harness.analysis import explain, settle_cells
from harness.records import THE_INPUTS
from tests.runner.cli import NEWEST, OLDER, Scratch

pytestmark = pytest.mark.stack

CASES = """
from importlib.metadata import version

NEW = version("executorch").startswith("1.6")

def negative(x):
    # Wrong on every stack, but only for a negative input.
    return x.abs() if torch.compiler.is_compiling() else x + 0

@case(flows=["portable"])
def decoded_otherwise():
    return Case(Apply(negative), (torch.full((2,), -1.0 if NEW else 1.0),))

@case(flows=["portable"])
def truly_broken():
    forward = lambda x: x + (NEW and torch.compiler.is_compiling())
    return Case(Apply(forward), (torch.full((2,), 2.0 if NEW else 1.0),))

@case(flows=["portable"])
def edited_input():
    sign = torch.from_file("sign", size=1, dtype=torch.uint8).item() - ord("1")
    return Case(Apply(negative), (torch.full((2,), float(sign)),))
"""


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("attribution"))
    scratch.cases("inputs", CASES)
    scratch.write("sign", "2")
    assert scratch.run("-n", "1", stack=OLDER).code == 0
    scratch.write("sign", "0")
    ran = scratch.run("-n", "1")
    verdicts = settle_cells(o for o in scratch.stored() if o.stack.name == NEWEST)
    return scratch, ran, {case: verdict.outcome for (case, _), verdict in verdicts.items()}


def test_inputs_that_differ_between_stacks_are_tried_on_the_older_one(history):
    *_, outcomes = history
    assert explain(outcomes["decoded_otherwise"]).owner == THE_INPUTS
    assert explain(outcomes["truly_broken"]).owner == "executorch"


def test_an_edited_input_is_no_regression(history):
    scratch, ran, _ = history
    assert ran.verdict("edited_input") == ("failed", "compare")
    assert "regression: decoded_otherwise portable, truly_broken portable\n" in ran.err
    assert "regressions 2" in scratch.harness("diff", OLDER, NEWEST).out
