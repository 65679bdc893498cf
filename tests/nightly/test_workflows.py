import re

import pytest
import yaml

from harness.nightly.adopting import set_up
from tests.rehearsal.actions import WORKFLOWS, called_by

# Locking counts: it may build a source package that a nightly asks for.
RUNS_UPSTREAM_CODE = re.compile(
    r"harness (run|bisect|repro|pin|explore|stacks|nightly (plan|run|explore))\b|\.ci/run"
)


@pytest.mark.parametrize("name", ["nightly.yml", "bisect.yml", "ci.yml"])
def test_no_job_both_runs_upstream_code_and_can_write(name):
    workflow = yaml.safe_load((WORKFLOWS / name).read_text())
    assert workflow["permissions"] == {}
    exposed = 0
    for job in workflow["jobs"].values():
        steps = job["steps"]
        if any(RUNS_UPSTREAM_CODE.search(step.get("run", "")) for step in steps):
            exposed += 1
            assert job["permissions"] == {"contents": "read"}
            continue
        for step in steps:
            if "download-artifact" in step.get("uses", ""):
                assert step["with"]["path"].startswith("${{ runner.temp }}/")
    assert exposed


@pytest.mark.parametrize("name", ["nightly.yml", "bisect.yml"])
def test_the_callers_that_init_writes_fit_the_workflows(tmp_path, name):
    list(set_up(tmp_path, "team/harness@abc123"))
    (call,) = yaml.safe_load((tmp_path / ".github/workflows" / name).read_text())["jobs"].values()
    assert call["uses"] == f"team/harness/.github/workflows/{name}@abc123"
    assert call["with"]["harness"] == "git+https://github.com/team/harness@abc123"
    called = yaml.safe_load(called_by(call).read_text())
    # YAML reads the key `on` as true.
    inputs = called[True]["workflow_call"]["inputs"]
    assert {key for key, one in inputs.items() if one.get("required")} <= set(call["with"])
    assert set(call["with"]) <= set(inputs)
    # GitHub refuses a call whose jobs ask for more than the caller grants.
    asked = {key for job in called["jobs"].values() for key in job["permissions"]}
    assert call["permissions"] == dict.fromkeys(asked, "write")
