import re

import pytest
import yaml

from tests.rehearsal.actions import WORKFLOWS

# Locking counts: it may build a source package that a nightly asks for.
RUNS_UPSTREAM_CODE = re.compile(r"harness (run|bisect|repro|pin|stacks|nightly plan)\b|\.ci/run")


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
