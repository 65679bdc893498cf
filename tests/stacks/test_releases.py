import shutil
import subprocess
import sys

import pytest

from harness.errors import IncompleteError, UsageError
from harness.project import BUILTIN, Project, Settings
from harness.records import Lane
from harness.stacks import Stacks, Unresolvable, names
from tests.stacks.fake_wheels import executorch, wheel
from tests.stacks.loopback import Reply

CANARY = "executorch==7.1.0,torch==8.2.0"


@pytest.mark.parametrize("release", ["7.0.0", "7.0.1"], ids=["open bound", "undeclared"])
def test_a_release_gets_the_torch_and_setuptools_of_its_day(world, release):
    versions = world.identify(release).versions
    assert (versions["torch"], versions["torchvision"]) == ("8.0.0", "0.50.0")
    assert versions["setuptools"] == "70.0"
    assert world.built() == []


def test_a_torchvision_published_days_later_is_still_found(world):
    world.index.release(wheel("torch", "8.3.0"), "2026-08-01")
    world.index.release(executorch("7.2.0", ["torch==8.3.0"]), "2026-08-01")
    world.index.release(wheel("torchvision", "0.53.0", ["torch==8.3.0"]), "2026-08-03")
    assert world.identify("7.2.0").versions["torchvision"] == "0.53.0"


def test_another_torch_brings_its_torchvision_and_changes_nothing_else(world):
    versions = world.identify("executorch==7.0.0,torch==8.1.0").versions
    assert (versions["torch"], versions["torchvision"]) == ("8.1.0", "0.51.0")
    assert versions["setuptools"] == "70.0"


def test_names_ranges_and_lanes(world):
    assert world.names("7.0.0..7.1") == ["7.0.0", "7.0.1", "7.1.0"]
    assert world.names("7.0.1..release") == ["7.0.1", "7.1.0"]
    assert world.names("release") == world.names(" executorch==7.1 ") == ["7.1.0"]
    assert world.names("canary") == world.names("Torch==8.2, executorch==7.1.0") == [CANARY]
    stacks = world.stacks()
    default = stacks.default()
    assert [pin.name for pin in default] == ["7.0.1", "7.1.0", CANARY]
    assert [stacks.resolve(pin.name) for pin in default] == [[pin] for pin in default]
    assert [pin.name for pin in stacks.earlier(default[1])] == ["7.0.0", "7.0.1"]
    assert [pin.name for pin in stacks.earlier(default[2])] == ["executorch==7.0.1,torch==8.1.0"]


def test_only_the_newest_release_of_its_time_is_a_canary(world):
    assert world.identify(CANARY).lane is Lane.CANARY
    assert world.identify("executorch==7.0.0,torch==8.2.0").lane is None
    assert world.identify("executorch==7.1.0,torch==8.0.0").lane is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("7.0.2", "Did you mean 7.0.0"),
        ("executorch==7.1.0,torch==9.0", "no torch release 9.0"),
        ("7.1.0..7.0.0", "older one first"),
        ("7.0.0..canary", "different lanes"),
        ("executorch@missing.whl", "there is no wheel"),
    ],
)
def test_a_stack_that_does_not_exist_is_refused(world, spec, message):
    with pytest.raises(UsageError, match=message):
        world.names(spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nigthly:2026-08-20", "Did you mean nightly:2026-08-20"),
        ("nightly:2026-13-01", "not a date"),
        ("1.6.O", "not a stack"),
        ("", "not a stack"),
        ("1.0.0..", "both ends"),
        ("torch==2.16.0", "names no executorch"),
        ("executorch==1.6.0,torch>=2", "PACKAGE==VERSION"),
        ("executorch==1.*", "not an exact version"),
        ("executorch==1.6.0,executorch==1.5.0", "twice"),
        ("executorch@https://me:pw@example.invalid/x.whl", "no credentials"),
    ],
)
def test_a_mistyped_name_is_refused(spec, message):
    with pytest.raises(UsageError, match=message):
        names.parse(spec)


def test_a_mistyped_setting_is_refused(world):
    world.configure("budget = 3")
    with pytest.raises(UsageError, match="unknown field `budget`"):
        world.stacks()


def test_committed_locks_serve_another_machine_without_a_network(world):
    pinned = world.harness("pin", "--matrix", "--json")
    assert pinned.returncode == 0
    assert CANARY in (world.root / "pyproject.toml").read_text()
    shutil.rmtree(world.cache)
    assert b"127.0.0.1" not in world.stored()
    for file in world.root.glob("locks/**/*.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    world.index.requests.clear()
    stacks = world.stacks()
    keys = [stacks.identify(pin).key for pin in stacks.default()]
    assert keys == [stack["key"] for stack in pinned.json["stacks"]]
    assert world.index.requests == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format":1', '"format":2', "newer harness"), ("]}", "", "damaged")],
)
def test_an_unreadable_lock_is_refused(world, old, new, message):
    world.stacks().locker.keep("7.1.0", again=False)
    (file,) = world.root.glob("locks/*/7.1.0.json")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        world.identify("7.1.0")


@pytest.mark.parametrize("status", [401, 403, 500])
def test_an_index_that_refuses_is_not_taken_for_a_missing_build(world, status):
    world.index.fail("/simple/tokens", Reply(status))
    with pytest.raises(IncompleteError):
        world.identify("7.1.0")


def test_requirements_without_a_solution_are_unresolvable(world):
    with pytest.raises(Unresolvable, match="tokens"):
        world.identify("executorch==7.1.0,tokens==5.0")


def test_a_mix_moves_only_what_is_named_and_what_that_needs(world):
    stacks = world.stacks()
    old, _, new = stacks.resolve("7.0.0..7.1.0")
    assert stacks.differing(old, new) == ["executorch", "setuptools", "tokens", "torch"]
    before, after = stacks.identify(old).versions, stacks.identify(new).versions

    mix = stacks.mix(old, new, ["executorch"])
    assert world.stacks().resolve(mix.name) == [mix]
    assert stacks.identify(mix).versions == before | {"executorch": "7.1.0", "tokens": "1.0"}

    with stacks.use(stacks.mix(new, old, ["torch"])) as environment:
        del after["nvidia-lib1"]
        family = {"torch": "8.0.0", "torchvision": "0.50.0", "nvidia-lib0": "1.0"}
        assert environment.stack.versions == after | family


def test_a_mix_equal_to_a_release_shares_its_environment_but_not_its_key(world):
    stacks = world.stacks()
    old, _, new = stacks.resolve("7.0.0..7.1.0")
    mix = stacks.mix(old, new, stacks.differing(old, new))
    with stacks.use(new):
        pass
    assert stacks.is_built(mix)
    assert stacks.identify(mix).key != stacks.identify(new).key


def test_a_rebuilt_local_wheel_is_a_new_stack(world):
    keys = set()
    for code in ("BUILD = 1", "BUILD = 2"):
        filename, content = executorch("7.2.0a0+abc", ["torch>=8.1.0a0"], exir=code)
        (world.root / filename).write_bytes(content)
        with world.use(f"executorch@{filename}") as environment:
            (exir,) = environment.python.parent.parent.glob("lib/*/*/executorch/exir.py")
            assert exir.read_text() == code
            assert environment.stack.versions["torch"] == "8.1.0"
            keys.add(environment.stack.key)
    assert len(keys) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a separate CPU build")
def test_cpu_wheels_are_the_same_versions_without_cuda(world):
    usual = world.identify(CANARY)
    world.configure("cpu-wheels = true")
    world.index.publish(wheel("torch", "8.2.0+cpu"), "cpu")
    world.index.publish(wheel("torchvision", "0.52.0+cpu", ["torch==8.2.0"]), "cpu")
    world.index.publish(wheel("torch", "8.0.0+cpu"), "cpu")
    stack = world.build("canary").stack
    assert (stack.name, stack.lane, stack.order) == (usual.name, usual.lane, usual.order)
    assert stack.versions["torch"] == "8.2.0+cpu"
    assert not any(name.startswith("nvidia") for name in stack.versions)
    with pytest.raises(Unresolvable, match=r"cpu index has no torch 8\.1\.0"):
        world.identify("7.1.0")


def test_the_built_in_locks_need_no_settings_and_no_http_library(tmp_path, monkeypatch):
    if not (BUILTIN / "locks" / Stacks(Project(tmp_path, Settings()))._config.target).is_dir():
        pytest.skip("no locks are committed for this platform")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("HARNESS_CPU_WHEELS", raising=False)
    script = """
import sys
sys.modules["requests"] = None
from harness.project import Project
from harness.stacks import Stacks
stacks = Stacks(Project.find())
for pin in [*stacks.resolve("0.4.0..1.6.0"), *stacks.default()]:
    print(pin.name, stacks.identify(pin).versions["torch"])
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    torch = dict(line.split() for line in output.splitlines())
    assert (torch["0.4.0"], torch["1.3.1"], torch["1.5.1"]) == ("2.5.0", "2.12.0", "2.14.0")
    assert not (tmp_path / "cache").exists()
