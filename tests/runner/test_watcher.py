"""What the watcher makes of each way to call a program."""

import json
import textwrap
from pathlib import Path

import pytest

from harness.project import Project
from harness.stacks import Stacks
from tests.runner.cli import NEWEST, Scratch
from tests.runner.scripts.behaviours import BEHAVIOURS, PRELUDE

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("watched"))
    files = [
        project.write(f"{name}.py", PRELUDE + textwrap.dedent(code))
        for name, (code, *_) in BEHAVIOURS.items()
    ]
    stacks, driver = (
        Stacks(Project.find(project.root)),
        Path(__file__).parent / "scripts/forking.py",
    )
    # What is in the temporary folder does not count as the user's.
    (temporary := project.root / "tmp").mkdir()
    with stacks.use(stacks.resolve(NEWEST)[0]) as environment:
        ran = project.call(environment.python, driver, *files, TMPDIR=str(temporary))
    assert ran.code == 0, ran.err
    return project.root


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_verdict(judged, name):
    status, told = json.loads((judged / f"{name}.json").read_text())
    assert status == BEHAVIOURS[name][1], told
    assert BEHAVIOURS[name][2] in told
