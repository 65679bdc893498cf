import pytest

from harness.errors import UsageError
from harness.project import Project
from harness.runner.collect.revision import at_revision
from harness.runner.collect.selection import Selection
from tests.runner.cli import Scratch
from tests.stacks.git_repository import GitRepository


def test_a_fault_at_the_revision_is_named_as_such(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.cases("model", "def broken(:")
    GitRepository(tmp_path).commit("First")
    scratch.cases("model", "")
    with (
        pytest.raises(UsageError, match=r"^HEAD:cases/model\.py:\d+: does not parse"),
        at_revision(Project.find(tmp_path), Selection(), "HEAD"),
    ):
        pass


def test_the_revision_gets_untracked_weights_but_no_new_code(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.write(".gitignore", "downloads/\n")
    GitRepository(tmp_path).commit("First")
    for name in ("cases/new.py", "cases/new.pt", "downloads/model.pt", "downloads/modeling.py"):
        scratch.write(name, "")
    with at_revision(Project.find(tmp_path), Selection(), "HEAD") as (earlier, selection):
        assert not (earlier.root / "cases/new.py").exists()
        for name in ("cases/new.pt", "downloads/model.pt", "downloads/modeling.py"):
            assert (earlier.root / name).exists()
        assert selection is None
