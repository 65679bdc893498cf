"""Stacks at a commit, on tiny wheels."""

import subprocess

import pytest

from harness.errors import IncompleteError, UsageError
from harness.stacks import BrokenStack, names
from harness.stacks.git import Repository
from tests.stacks.fake_wheels import executorch
from tests.stacks.git_repository import GitRepository

AT = "7.2.0:with:executorch:at:"
CODE = {
    "exir/__init__.py": "WHO = 'first'\n",
    "extension/pybindings/portable_lib.py": "",
    "backends/xnnpack/partition/xnnpack_partitioner.py": "",
    "schema/program.fbs": "the commit's",
    "kernels/op_add.cpp": "",
    "setup.py": "",
}


@pytest.fixture
def source(world, tmp_path):
    files = {
        "executorch/backends/only_in_wheel.py": "",
        "executorch/exir/_serialize/program.fbs": "the wheel's",
        "executorch/data/bin/__init__.py": "",
        "executorch/lib/runtime.so": "native",
    }
    world.index.release(executorch("7.2.0", ["torch==8.1.0"], files=files), "2026-04-10")
    world.configure('sources = {executorch = "../clone"}')
    made = GitRepository(tmp_path / "clone")
    made.commit("First", CODE)
    return made


def ask(environment, code):
    command = [environment.python, "-c", code]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def who(world, revision):
    return ask(world.build(AT + revision), "from executorch import exir; print(exir.WHO)")


def files_of(folder):
    return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.rglob("*") if f.is_file()}


def test_a_commit_replaces_the_wheels_python_and_keeps_the_rest(world, source):
    (wheel,) = world.build("7.2.0").python.parents[1].glob("lib/*/site-packages/executorch")
    before = files_of(wheel)
    environment = world.build(f"{AT}main")
    package = ask(environment, "import executorch, torch; print(*executorch.__path__)")
    (laid,) = environment.python.parents[1].glob("lib/*/site-packages/executorch")
    assert package == str(laid)
    assert not (laid / "backends/only_in_wheel.py").exists()
    assert not (laid / "setup.py").exists()
    assert (laid / "exir/_serialize/program.fbs").read_text() == "the commit's"
    assert (laid / "lib/runtime.so").read_text() == "native"
    assert (laid / "data/bin/__init__.py").exists()
    assert "7.2.0" in (laid / "version.py").read_text()
    assert files_of(wheel) == before
    assert environment.stack.lane is None
    assert environment.stack.git_hashes["executorch"] == source.git("rev-parse", "HEAD")
    assert names.is_mix(environment.stack.name)
    # It outlives its carrier's eviction.
    assert world.harness("stacks", "remove", "7.2.0").returncode == 0
    assert who(world, "main") == "first"
    assert world.harness("stacks", "prune", "--keep-gb", "0").returncode == 0
    assert world.built() == []


def test_it_is_keyed_by_the_files_laid_over_and_the_clone_is_only_read(world, source):
    first = world.identify(f"{AT}main")
    source.commit("Native only", {"kernels/op_add.cpp": "changed", ".gitignore": "ignored.py\n"})
    source.write({"exir/ignored.py": ""})
    assert world.identify(f"{AT}main").key == first.key
    assert world.identify(f"{AT}worktree").content_key == first.content_key
    source.write({"exir/__init__.py": "from .new import WHO", "exir/new.py": "WHO = 'edit'"})
    source.write({"schema/program.fbs": None, "kernels/op_new.cpp": "", "test/op.cpp": ""})
    before = files_of(source.folder)
    assert (who(world, "worktree"), who(world, "main")) == ("edit", "first")
    assert "executorch" not in world.identify(f"{AT}worktree").git_hashes
    stacks = world.stacks()
    edit, older = (stacks.one(AT + revision, "") for revision in ("worktree", "main~1"))
    assert stacks.untested(edit, None) == [
        "executorch: kernels/op_new.cpp",
        "executorch: schema/program.fbs",
    ]
    assert "executorch: kernels/op_add.cpp" in stacks.untested(edit, older)
    assert files_of(source.folder) == before
    source.write({"exir/new.py": "raise ImportError('half done')"})
    with pytest.raises(BrokenStack, match="half done"):
        world.build(f"{AT}worktree")


def test_a_url_is_fetched_and_a_stack_remembers_its_source(world, source):
    world.configure("")
    given = ("--source", f"executorch={source.folder.as_uri()}")
    assert world.harness("stacks", "build", f"{AT}main", *given).returncode == 0
    source.commit("Second", {"exir/__init__.py": "WHO = 'second'"})
    assert who(world, "main") == "second"
    source.git("checkout", "--detach")
    proposed = source.commit("Proposed", {"exir/__init__.py": "WHO = 'proposed'"})
    source.git("update-ref", "refs/pull/7/head", proposed)
    world.configure(f'sources = {{executorch = "{source.folder.as_uri()}"}}')
    assert who(world, "pull/7/head") == "proposed"
    with pytest.raises(UsageError, match="no working tree"):
        world.identify(f"{AT}worktree")
    world.configure(f'sources = {{executorch = "{source.folder.as_uri()}-gone"}}')
    with pytest.raises(IncompleteError, match="git fetch failed"):
        world.identify(f"{AT}main")


def test_two_packages_can_be_at_commits(world, source, tmp_path):
    GitRepository(tmp_path / "torch").commit("One", {"torch/__init__.py": "WHO = 'torch'"})
    world.configure('sources = {executorch = "../clone", torch = "../torch"}')
    both = world.build(f"{AT}main:with:torch:at:main")
    code = "import torch.version as v, torch, executorch.exir as e\n"
    code += "print(torch.WHO, e.WHO, v.__version__)"
    assert ask(both, code) == "torch first 8.1.0"


def test_bad_names_and_sources_say_what_is_wrong(world, source, tmp_path):
    GitRepository(tmp_path / "other").commit("One", {"lib/code.py": ""})
    for settings, name, message in [
        ("", f"{AT}main", "needs --source executorch="),
        ("", "7.2.0:with:numpy:at:main", "only executorch, torch"),
        ('sources = {numpy = "."}', f"{AT}main", "sources"),
        ('sources = {executorch = "missing"}', f"{AT}main", "no git repository"),
        ('sources = {executorch = "../other"}', f"{AT}main", "does not hold executorch's code"),
        ('sources = {executorch = "../clone"}', f"{AT}mian", "has no commit mian"),
        ('sources = {executorch = "../clone"}', f"{AT}--all", "has no commit --all"),
        ('sources = {executorch = "../clone"}', f"{AT}main:with:torch:from:7.1.0", "mix first"),
        ('sources = {torchao = "../clone"}', "7.2.0:with:torchao:at:main", "has no torchao"),
    ]:
        world.configure(settings)
        with pytest.raises(UsageError, match=message):
            world.identify(name)
    assert "PACKAGE=PATH_OR_URL" in world.harness("stacks", "--source", "../clone").stderr


def test_the_log_follows_first_parents(tmp_path):
    made = GitRepository(tmp_path)
    first = made.commit("First", {"a.py": ""})
    made.git("checkout", "-b", "side")
    made.commit("Aside", {"odd: name.py": ""})
    made.git("checkout", "main")
    made.commit(":colon: and nothing changed")
    made.git("merge", "--no-ff", "-m", "Merge (#2)", "side")
    empty, merge = Repository(tmp_path).log(first, "main")
    assert (empty.title, empty.parent, empty.files) == (":colon: and nothing changed", first, ())
    assert (merge.title, merge.parent, merge.files) == ("Merge (#2)", empty.sha, ("odd: name.py",))
