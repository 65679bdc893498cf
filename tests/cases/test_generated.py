"""The frozen generated programs."""

import json
from pathlib import Path

import pytest

from harness.project import Project
from harness.runner.collect.selection import Selection
from tests.cases.test_corpus import CASES, run

HEADER, *PROGRAMS = map(
    json.loads, (CASES / "generated" / "programs.jsonl").read_bytes().splitlines()
)


def test_each_program_is_python_that_defines_its_name():
    assert len({program["name"] for program in PROGRAMS}) == len(PROGRAMS) > 900
    for program in PROGRAMS:
        code = compile(HEADER["prelude"] + program["source"], program["name"], "exec")
        assert program["name"] in code.co_names


def test_they_run_only_when_asked_for():
    def folders(**options):
        files = Selection(**options).files(Project.find(Path(__file__).parent))
        return {file.path.parent.name for file in files}

    assert folders().isdisjoint({"generated", "found"})
    assert "generated" in folders(tags=("generated",))


@pytest.mark.stack
@pytest.mark.slow
def test_a_program_and_a_wider_sample_replay(tmp_path):
    selection = f"{PROGRAMS[0]['name']} or op_sum[float16-large] or op_add[int64-large]"

    status, outcomes = run(tmp_path, "--tag", "generated", "--tag", "operators", "-k", selection)

    assert {"op_add[int64-large]", PROGRAMS[0]["name"]} <= {one["case"] for one in outcomes}
    assert all(one["status"] == "passed" or one["accepted"] for one in outcomes)
    assert status == 0
