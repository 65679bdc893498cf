"""What a job runs, what it accepts, and how the site is deployed."""

import pytest

from harness.analysis.baselines import Baselines
from harness.errors import IncompleteError
from harness.github import GitHub
from harness.nightly import layout, loading, pages
from harness.project import Project
from harness.records import Lane
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.selection import Selection
from tests import factories as make
from tests.publish.issue_server import REPOSITORY, IssueServer

CASES = """\
from harness import case
from harness.probe.flows.coreml import CoreML

class Ours(CoreML):
    name = "ours"

@case(flows=["xnnpack", "coreml", "coreml-whole-module", "ours"])
def model(): ...
"""


def mac(night, lane=Lane.NIGHTLY):
    return make.nightly(night, lane, platform="macos-arm64")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "models.py").write_text(CASES)
    return Project.find(tmp_path)


def test_a_mac_runs_every_flow_that_needs_one(project):
    flows = Catalog(project, Selection(runs_on="macos")).likely_flows()
    assert [flow.name for flow in flows] == ["coreml", "coreml-whole-module", "ours"]


def test_only_an_unfiltered_selection_has_every_case(project):
    assert Selection().scan(project)[1]
    assert not Selection(keyword="model").scan(project)[1]
    extended = 'from harness import case\n@case(tags=["extended"])\ndef more(): ...'
    (project.cases / "more.py").write_text(extended)
    assert not Selection().scan(project)[1]
    assert Selection(everything=True).scan(project)[1]


def is_accepted(results, outcome):
    return Baselines(results).accepting(outcome, outcome.stack) is not None


def test_only_a_flows_first_night_is_its_baseline(tmp_path):
    Baselines(tmp_path).record([make.failed("a", on=mac(1)), make.outcome("b", on=mac(1))], set())
    # However little of the history the second night has loaded.
    Baselines(tmp_path).record([make.failed(case, on=mac(2)) for case in "ab"], set())
    assert is_accepted(tmp_path, make.failed("a", on=mac(9)))
    assert not is_accepted(tmp_path, make.failed("b", on=mac(2)))
    assert not is_accepted(tmp_path, make.failed("a", on=mac(2), message="another"))
    assert not is_accepted(tmp_path, make.failed("a", on=make.nightly(2)))
    for path in loading.unsaved(tmp_path):
        layout.check(path, (tmp_path / path).read_bytes())


@pytest.mark.parametrize("flow", ["xnnpack", "xnnpack-from-1.6.0"])
def test_a_flow_that_has_run_before_gets_no_baseline(tmp_path, flow):
    failed = make.failed("a", flow, mac(5))
    Baselines(tmp_path).record([failed], {"xnnpack"})
    assert not is_accepted(tmp_path, failed)


def test_a_baseline_ends_in_the_lane_where_the_cell_passes(tmp_path):
    Baselines(tmp_path).record([make.failed(on=mac(1))], set())
    Baselines(tmp_path).record([make.outcome(on=mac(2))], set())
    stacks = (mac(1), mac(3), mac(3, Lane.NIGHTLY_EXECUTORCH))
    assert [is_accepted(tmp_path, make.failed(on=stack)) for stack in stacks] == [True, False, True]


def test_pages_gets_the_given_version_and_is_waited_for(monkeypatch):
    monkeypatch.setattr(pages, "_SECONDS_BETWEEN", 0)
    with IssueServer() as github:
        for name, value in {
            "GITHUB_API_URL": github.url,
            "GITHUB_TOKEN": "writer",
            "GITHUB_REPOSITORY": REPOSITORY,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{github.url}/id-token",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job",
        }.items():
            monkeypatch.setenv(name, value)
        github.deployment_statuses = ["updating_pages", "succeed", "deployment_failed"]
        assert pages.deploy(GitHub(), 7, "abc") == f"{github.url}/site/"
        assert github.deployments == {"abc": 7}
        with pytest.raises(IncompleteError, match="deployment_failed"):
            pages.deploy(GitHub(), 8, "def")
