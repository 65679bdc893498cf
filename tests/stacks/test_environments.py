import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.errors import IncompleteError, UsageError
from harness.project import Project
from harness.stacks import BrokenStack, Stacks
from tests.stacks.fake_wheels import executorch, sha, wheel
from tests.stacks.loopback import Reply

MB = 10**6


def release(world, version="7.2.0", **options):
    world.index.release(executorch(version, ["torch==8.1.0"], **options), "2026-04-01")
    return version


def heavy_releases(world):
    return [
        release(world, f"7.{minor}.0", files={"executorch/blob": os.urandom(4 * MB)})
        for minor in (2, 3, 4)
    ]


def test_a_stack_is_built_once_by_builders_that_race(world, tmp_path):
    counter = tmp_path / "imports"
    release(world, exir=f"open({str(counter)!r}, 'a').write('x')")
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(world.build, ["7.2.0"] * 3)
    assert {other.python for other in others} == {first.python}
    assert counter.read_text() == "x"
    assert first.stack.git_hashes["executorch"] == sha("7.2.0")
    assert world.identify("7.2.0") == first.stack


def test_imports_seen_to_work_spare_the_check_but_cannot_condemn(world, tmp_path):
    counter = tmp_path / "imports"
    counter.touch()
    for version, seen in (("7.2.0", True), ("7.3.0", False)):
        release(world, version, exir=f"open({str(counter)!r}, 'a').write({version!r})")
        with world.stacks().use(*world.stacks().resolve(version), lambda _, seen=seen: seen):
            pass
    assert counter.read_text() == "7.3.0"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("raise ImportError(__file__ + ': undefined symbol')", "ImportError"),
        ("import os; os.abort()", "SIGABRT"),
        ("import os; os._exit(0)", "Exit"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_stack_that_does_not_import_is_broken(world, code, kind):
    stacks = world.stacks()
    (pin,) = stacks.resolve(release(world, exir=code))
    with pytest.raises(BrokenStack), stacks.use(pin):
        pass
    with pytest.raises(BrokenStack) as caught, stacks.use(pin):
        pass
    failure = caught.value.failure
    assert (failure.kind, caught.value.stack.name) == (kind, "7.2.0")
    assert str(world.cache) not in failure.message + failure.traceback + failure.log


@pytest.mark.parametrize(
    "fault",
    ["os.kill(os.getpid(), 9)", "raise OSError(28, os.strerror(28))", "raise MemoryError"],
)
def test_the_machines_faults_are_not_a_broken_stack(world, tmp_path, fault):
    healthy = tmp_path / "healthy"
    release(world, exir=f"import os\nif not os.path.exists({str(healthy)!r}): {fault}")
    with pytest.raises(IncompleteError) as caught:
        world.build("7.2.0")
    assert not isinstance(caught.value, BrokenStack)
    healthy.touch()
    assert world.build("7.2.0").python.exists()


def test_a_kill_halfway_leaves_nothing_that_looks_built(world):
    stacks = world.stacks()
    (pin,) = stacks.resolve("7.1.0")
    stacks.identify(pin)
    world.index.requests.clear()
    world.index.fail("/files/executorch", None)
    command = [sys.executable, "-m", "harness", "stacks", "build", "7.1.0"]
    with subprocess.Popen(command, start_new_session=True) as builder:
        while not any("/files/executorch" in r.path for r in world.index.requests):
            assert builder.poll() is None
            time.sleep(0.02)
        os.killpg(builder.pid, 9)
    assert not stacks.is_built(pin)
    world.index.recover()
    assert world.build("7.1.0").stack.versions["executorch"] == "7.1.0"


def test_a_failed_or_tampered_download_is_incomplete(world):
    world.identify("7.1.0")
    tampered = wheel("tokens", "1.0")[1]
    for reply in (Reply(500), Reply(200, tampered.replace(b"PK\3\4\x14", b"PK\3\4\x0a", 1))):
        world.index.fail("/files/tokens", reply)
        with pytest.raises(IncompleteError, match=r"500|Hash mismatch"):
            world.build("7.1.0")
        assert world.built() == []
        world.index.recover()


def test_a_disk_without_room_is_not_filled(world, monkeypatch):
    real = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda path: real(path)._replace(free=100 * MB))
    with pytest.raises(IncompleteError, match="not enough disk space"):
        world.build("7.1.0")
    assert world.built() == []


def test_the_least_recently_used_is_evicted_and_its_bytes_are_freed(world):
    first, second, third = heavy_releases(world)
    world.configure("budget-gb = 0.016")
    for name in (first, second, first, third):
        world.build(name)
    assert world.built() == [first, third]
    assert 8 * MB < world.stacks().store.usage() < 12 * MB
    # The survivors' downloads are still cached.
    shutil.rmtree(world.build(first).python.parents[2])
    world.index.fail("/files/", Reply(500))
    assert world.build(first).python.exists()


def test_a_stack_in_use_is_spared(world):
    first, second, _ = heavy_releases(world)
    world.configure("budget-gb = 0.001")
    with world.use(first):
        world.build(second)
        assert world.harness("stacks", "remove", first).returncode == 3
        assert world.harness("stacks", "prune", "--keep-gb=0", "--json").json["removed"] == [second]
        listed = world.harness("stacks", "--json").json["stacks"]
        assert (listed[0]["name"], listed[0]["state"]) == (first, "in use")
    assert world.harness("stacks", "remove", first, "--json").json["bytes"] < 3 * MB


def test_a_uv_cache_of_the_users_is_never_pruned(world, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "theirs"))
    world.build("7.1.0")
    before = set((tmp_path / "theirs").rglob("*"))
    assert world.stacks().store.prune(0) == ["7.1.0"]
    assert set((tmp_path / "theirs").rglob("*")) == before


def test_bytecode_is_shared_only_for_the_same_source(world):
    old, new = world.build(release(world, exir="A = 1")), world.build("7.1.0")

    def shared(pattern):
        one, other = (next(e.python.parents[1].glob(f"lib/*/*/{pattern}")) for e in (old, new))
        return one.samefile(other)

    assert shared("torch/__pycache__/__init__.*.pyc")
    assert not shared("executorch/__pycache__/exir.*.pyc")


def test_secrets_reach_neither_the_stack_nor_the_disk(world, monkeypatch):
    world.index.credentials = "robot:hunter2hunter2"
    monkeypatch.setenv(
        "UV_DEFAULT_INDEX", world.index.pypi.replace("//", "//robot:hunter2hunter2@")
    )
    monkeypatch.setenv("DEPLOY", "hunter2hunter2")
    release(world, exir="import os; assert 'hunter' not in repr(os.environ)")
    world.build("7.2.0")
    world.index.fail("/simple/", Reply(500))
    with pytest.raises(IncompleteError) as caught:
        world.build("7.1.0")
    assert "hunter2" not in str(caught.value)
    assert b"hunter2" not in world.stored()


def test_an_existing_environment_is_used_as_it_is(world):
    built = world.build("7.1.0")
    stacks = world.stacks()
    pin = stacks.existing(built.python)
    with stacks.use(pin) as environment:
        assert (pin.external, environment.python) == (True, built.python)
        assert environment.stack.versions == built.stack.versions
        assert environment.stack.git_hashes == built.stack.git_hashes
    shutil.rmtree(next(built.python.parents[1].glob("lib/*/*/torch")))
    with pytest.raises(BrokenStack, match="No module named 'torch'"), stacks.use(pin):
        pass
    for wrong in (world.root / "pyproject.toml", world.root / "missing"):
        with pytest.raises(UsageError, match="Python interpreter"):
            stacks.existing(wrong)


@pytest.mark.stack
def test_a_real_release_is_what_its_lock_says():
    stacks = Stacks(Project.find())
    with stacks.use(*stacks.resolve("1.6.0")) as environment:
        found = stacks.identify(stacks.existing(environment.python))
        assert found.versions == environment.stack.versions
        assert found.versions["torch"].startswith("2.15.0")
        assert len(environment.stack.git_hashes["executorch"]) == 40
