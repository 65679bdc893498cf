"""One project with planted bugs and secrets, taken through the commands on two real stacks."""

import json
from pathlib import Path

import pytest

from harness.analysis import explain
from tests.runner.cli import NEWEST, OLDER, Scratch

pytestmark = pytest.mark.stack

SECRETS = {
    "HF_TOKEN": "hf_aaaaaaaaaaaaaaaaaaaaaaaaaaFAKEt",
    "DB_PASS": "FAKEdb",
    "API_TOKEN": "FAKEapitoken\n",
    "DEPLOY_KEY": "-----BEGIN KEY-----\nFAKEpem\n-----END KEY-----",
}
GROWN = {"second_output_becomes_nan", "error_grows_28_times", "same_words_from_another_place"}
HIDDEN = "cases/hidden_by_an_accepted_failure.py"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("project"))
    project.copy_cases(Path(__file__).with_name("cases"))
    # The newer first, so that no time goes into confirming changes.
    project.printed = project.harness("run", "--stack", NEWEST, **SECRETS)
    project.run(HIDDEN, "cases/one_bug.py", stack=OLDER)
    return project


@pytest.fixture(scope="module")
def groups(project):
    return json.loads(project.harness("diff", OLDER, NEWEST, "--json").out)["groups"]


def cases_of(groups, kind):
    return [{change["case"] for change in g["changes"]} for g in groups if g["kind"] == kind]


def new_failures(ran):
    assert ran.code == 1
    return {o["case"] for o in ran.outcomes if o["stack"] == NEWEST and not o["accepted"]}


def test_diff_baseline_and_known_toml_see_the_same_new_failures(project, groups):
    assert set().union(*cases_of(groups, "different")) == GROWN
    assert new_failures(project.run(HIDDEN, "--baseline", OLDER)) == GROWN
    project.harness("accept", "--stack", OLDER)
    assert project.run(HIDDEN, stack=OLDER).code == 0
    assert new_failures(project.run(HIDDEN)) == GROWN


def test_a_call_that_stops_does_not_hide_a_wrong_one_before_it(project):
    (stopped,) = [o for o in project.stored() if o.case == "wrong_and_then_out_of_range"]
    assert (stopped.stage, [wrong.call for wrong in stopped.failure.wrong_outputs]) == ("run", [1])


def test_one_bug_is_one_cause(groups):
    assert [len(cases) for cases in cases_of(groups, "regression")] == [5]


@pytest.mark.parametrize(
    ("case", "owner"),
    [
        ("executorch_refuses_an_operator", "executorch"),
        ("torch_refuses_a_branch", "torch"),
        ("torch_raises_when_executorch_calls_it", "torch"),
        ("second_output_becomes_nan", "executorch"),
        ("same_words_from_another_place", "the flow upstream"),
    ],
)
def test_the_owner_is_whose_code_raised(project, case, owner):
    assert {explain(o).owner for o in project.stored() if o.case == case} == {owner}


def test_no_secret_is_printed_stored_or_published(project):
    assert "Bearer ***" in project.printed.out
    assert "FAKE" not in project.printed.out + project.printed.err
    # Without the variables, so that nothing is hidden only when it is shown.
    assert project.harness("export", "results/history.jsonl").code == 0
    assert project.harness("report", "--summary", "results/summary.md").code == 0
    files = [*project.root.glob("results/**/*"), *project.root.glob("reports/**/*")]
    assert [file for file in files if file.is_file() and b"FAKE" in file.read_bytes()] == []
