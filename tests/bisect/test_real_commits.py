"""Commits over a real wheel, in a repository that is made of the wheel's own files."""

import json

import pytest

from harness.project import Project
from harness.stacks import Stacks
from tests.runner.cli import NEWEST, Scratch
from tests.stacks.git_repository import GitRepository

SIGMOID = "backends/xnnpack/operators/op_sigmoid.py"
AT = f"{NEWEST}:with:executorch:at:"
CASE = """
@case(flows=["xnnpack"])
def sigmoid():
    return Case(Apply(torch.sigmoid), (torch.randn(8),))
"""
SHADOWED = """
@case(flows=["xnnpack"])
def shadowed():
    import executorch._stray

    return Case(Apply(torch.sigmoid), (torch.randn(8),))
"""


@pytest.mark.stack
def test_a_planted_commit_is_named_and_an_uncommitted_edit_is_checked(tmp_path):
    source, scratch = GitRepository(tmp_path / "clone"), Scratch(tmp_path / "project")
    stacks = Stacks(Project.find(scratch.root))
    with stacks.use(*stacks.resolve(NEWEST)) as environment:
        source.copy_wheel(*environment.python.parents[1].glob("lib/*/site-packages/executorch"))
    source.commit("Start")
    source.git("tag", f"v{NEWEST}")
    source.commit("Touch another backend", {"backends/vulkan/new.py": ""})
    planted = source.commit("Simplify (#12)", {SIGMOID: ("XNNSigmoid", "XNNTanh")})
    source.commit("Touch a kernel", {"kernels/portable/cpu/op_add.cpp": ""})
    scratch.cases("sigmoid", CASE + SHADOWED)
    scratch.write("cases/executorch/_stray.py", "")
    given = ("--source", f"executorch={source.folder}")

    ran = scratch.harness("bisect", "--from", NEWEST, "--to", f"{AT}main", "--json", *given)
    assert ran.code == 0, ran.err
    (found,) = json.loads(ran.out)["changes"]
    assert (found["package"], found["suspects"]) == ("executorch", [])
    assert (found["commit"]["sha"], found["commit"]["files"]) == (planted, [SIGMOID])
    assert sorted(o.status for o in scratch.stored() if o.fresh) == ["failed", "passed"]
    assert not any(o.info.files for o in scratch.stored() if o.case == "sigmoid")
    (stray,) = [o for o in scratch.stored() if o.case == "shadowed" and AT in o.stack.name]
    assert stray.status == "error"
    assert "_stray.py was imported in place of the commit's" in stray.failure.message

    source.write({SIGMOID: ("XNNTanh", "XNNSigmoid"), "kernels/portable/cpu/op_add.cpp": "edit"})
    ran = scratch.run(
        "--baseline", f"{AT}main", "-k", "not shadowed", *given, stack=f"{AT}worktree"
    )
    assert (ran.code, ran.one("sigmoid")["status"]) == (0, "passed"), ran.err
    assert f"since {AT}main: fix: sigmoid xnnpack" in ran.err
    assert "1 native file went untested" in ran.err
