import os
import shutil

import pytest

from harness.errors import IncompleteError
from harness.stacks import Unresolvable
from tests.stacks.fake_wheels import executorch, sha, wheel
from tests.stacks.index_server import IndexServer
from tests.stacks.loopback import Reply

LANE = "nightly-executorch"


def stamp(base, day):
    return f"{base}.dev202608{day:02}+cpu"


def night(world, day, requires=("torch>=8.1.0a0",), **options):
    world.index.publish(executorch(stamp("7.2.0", day), requires, **options))
    return f"{LANE}:2026-08-{day:02}"


def torch_night(world, day, vision_on=None, host=None):
    torch = f"torch=={stamp('8.3.0', vision_on or day).removesuffix('+cpu')}"
    world.index.publish(wheel("torch", stamp("8.3.0", day)), host=host)
    world.index.publish(wheel("torchvision", stamp("0.53.0", day), [torch]), host=host)


def downloads(server):
    return [r for r in server.requests if r.path.endswith(".whl") and "Range" not in r.headers]


def test_both_nightlies_with_their_companions_from_another_host(world, caplog):
    with IndexServer() as mirror:
        night(world, 20, ["torch==8.1.0"])
        torch_night(world, 20, host=mirror)
        world.index.publish(wheel("torchao", stamp("0.19.0", 18)))
        world.index.publish(wheel("torchao", stamp("0.19.0", 21)))
        stack = world.identify("nightly")
        assert downloads(mirror) == []
        assert world.build(stack.name).stack == stack
    assert stack.name == "nightly:2026-08-20"
    assert stack.versions["torch"] == stamp("8.3.0", 20)
    assert stack.versions["torchvision"] == stamp("0.53.0", 20)
    assert stack.versions["torchao"] == stamp("0.19.0", 18)
    assert "no torchao nightly of that day" in caplog.text


def test_torchvision_is_chosen_by_the_torch_it_was_built_on(world):
    night(world, 20)
    torch_night(world, 20, vision_on=19)
    with pytest.raises(Unresolvable, match="no torchvision for torch"):
        world.identify("nightly:2026-08-20")
    torch_night(world, 21, vision_on=20)
    assert world.identify("nightly:2026-08-20").versions["torchvision"] == stamp("0.53.0", 21)


@pytest.mark.parametrize(
    ("requires", "torch"),
    [
        (["torch==8.2.0"], "8.2.0"),
        (["torch>=8.1.0a0"], "8.1.0"),
        (["torch>=8.3.0.dev20260810"], stamp("8.3.0", 10)),
        (['torch==8.2.0; extra == "gpu"'], "8.0.0"),
    ],
)
def test_executorch_gets_the_torch_it_was_built_for(world, requires, torch):
    world.configure('built-for = { 2026-08-01 = "8.0.0", 2026-08-21 = "8.2.0" }')
    torch_night(world, 10)
    torch_night(world, 20)
    versions = world.identify(night(world, 20, requires)).versions
    assert (versions["torch"], versions["torchao"]) == (torch, "0.17.0")


def test_missing_nights_are_refused_by_name_and_left_out_of_ranges(world):
    first, last = night(world, 18), night(world, 21)
    night(world, 20, tag="cp39-cp39-win_amd64")
    with pytest.raises(Unresolvable, match="Nearest: 2026-08-18, 2026-08-21"):
        world.names(f"{LANE}:2026-08-19")
    with pytest.raises(Unresolvable, match="only for other platforms"):
        world.names(f"{LANE}:2026-08-20")
    assert world.names(f"{LANE}:2026-08-17..2026-08-22") == [first, last]
    stacks = world.stacks()
    pins = stacks.resolve(f"{first}..{LANE}")
    assert stacks.between(*pins) == pins
    assert stacks.earlier(pins[1]) == pins[:1]


def test_a_wheel_that_left_the_listing_is_remembered(world):
    world.index.listed_versions = 1
    old = night(world, 18)
    world.names(LANE)
    new = night(world, 19)
    assert world.names(f"{old}..{new}") == [old, new]
    assert world.build(old).stack.versions["executorch"] == stamp("7.2.0", 18)


def test_pins_travel_with_the_history_and_only_ever_add_files(world):
    def files():
        return {f: f.read_bytes() for f in world.root.glob("results/pins/**/*") if f.is_file()}

    stack = world.build(night(world, 18)).stack
    before = files()
    world.build(night(world, 19))
    assert before.items() < files().items()
    shutil.rmtree(world.cache)
    world.index.requests.clear()
    assert world.identify(stack.name).key == stack.key
    assert world.index.requests == []
    world.configure('matrix = ["7.1.0"]\nnightlies = 1')
    assert [pin.name for pin in world.stacks().default()] == ["7.1.0", f"{LANE}:2026-08-19"]


def test_a_large_wheel_is_locked_from_a_small_part_of_it(world):
    name = night(world, 18, files={"executorch/blob": os.urandom(3 * 10**6)})
    key = world.identify(name).key
    spans = [
        r.headers["Range"] for r in world.index.requests if "/whl/" in r.path and "%" in r.path
    ]
    ends = [map(int, span.removeprefix("bytes=").split("-")) for span in spans]
    assert sum(end - start for start, end in ends) < 10**6
    world.index.ranges = False
    assert world.stacks().locker.keep(name, again=True).key == key


def test_an_overwritten_wheel_is_never_installed_under_the_old_lock(world):
    name = night(world, 18)
    old = world.identify(name)
    night(world, 18, exir="CHANGED = 1")
    with pytest.raises(Unresolvable, match="replaced after it was locked"):
        world.build(name)
    assert world.harness("pin", "--again", name).returncode == 0
    assert world.build(name).stack.key != old.key


def test_the_first_download_sets_the_hash(world):
    name = night(world, 18)
    world.build(name)
    shutil.rmtree(world.cache)
    (path,) = (path for path in world.index.files if "nightly" in path)
    world.index.files[path] = world.index.files[path].replace(b"PK\3\4\x14", b"PK\3\4\x0a", 1)
    with pytest.raises(IncompleteError, match="SHA-256"):
        world.build(name)


def test_a_wheel_that_is_gone_differs_from_an_index_that_is_down(world):
    name = night(world, 18)
    world.identify(name)
    world.index.fail("%2Bcpu", Reply(403))
    with pytest.raises(Unresolvable, match="no longer served"):
        world.build(name)
    world.index.fail("/whl/", Reply(403))
    with pytest.raises(IncompleteError, match="refuses access"):
        world.build(name)


def test_passing_faults_are_retried_and_a_hang_times_out(world, monkeypatch):
    name = night(world, 18)
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    world.index.fail("/whl/", Reply(503), times=1)
    assert world.names(LANE) == [name]
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "0.1")
    world.index.fail("/whl/", None)
    with pytest.raises(IncompleteError, match=r"cannot reach .* timed out"):
        world.names(LANE)


def test_credentials_go_to_the_index_alone_and_are_not_stored(world, monkeypatch):
    with IndexServer() as private, IndexServer() as mirror:
        private.credentials = "robot:hunter2hunter2"
        address = private.nightly.replace("//", f"//{private.credentials}@")
        monkeypatch.setenv("HARNESS_NIGHTLY_INDEX", address)
        private.publish(executorch(stamp("7.2.0", 20)))
        private.publish(wheel("torch", stamp("8.3.0", 20)), host=mirror)
        private.publish(wheel("torchvision", stamp("0.53.0", 20)))
        world.build("nightly")
        assert {request.headers.get("Authorization") for request in mirror.requests} == {None}
        private.fail("/", Reply(500))
        result = world.harness("pin", "nightly", "--json")
    assert result.returncode == 3
    assert "hunter2" not in result.stdout + result.stderr
    assert b"hunter2" not in world.stored()


def test_twins_share_a_main_commit_their_python_files_and_the_rest_of_the_lock(world):
    def identify(day, main, **options):
        files = {"executorch/native.so": str(day)}
        name = night(world, day, files=files, **options)
        if main:
            git_hash = sha(stamp("7.2.0", day))
            world.github.nightly_commit("pytorch/executorch", git_hash, sha(main), "2026-08-01")
        return world.identify(name)

    # A dependency's release reaches the lane on the next Monday, the 17th.
    world.index.release(wheel("torchao", "0.18.0"), "2026-08-11")
    first, twin = identify(10, "a"), identify(11, "a")
    assert first.main_commits == {"executorch": sha("a")}
    assert first.git_hashes == {"executorch": sha(stamp("7.2.0", 10))}
    assert (first.content_key, first.key != twin.key) == (twin.content_key, True)
    others = [identify(12, "b"), identify(13, "a", exir="BUG = 1"), identify(14, None)]
    others.append(identify(17, "a"))
    assert len({stack.content_key for stack in (first, *others)}) == 5


def test_a_commit_is_filled_in_once_github_answers(world):
    name, git_hash = night(world, 18), sha(stamp("7.2.0", 18))
    world.github.commits["pytorch/executorch", git_hash] = "Not a roll-up"
    world.github.fail("/", Reply(401))
    before = world.identify(name)
    assert before.main_commits == {}
    world.github.recover()
    world.stacks().locker.keep(name, again=False)
    after = world.identify(name)
    assert (after.key, after.main_commits) == (before.key, {"executorch": git_hash})


def test_a_candidate_takes_an_unreleased_torch_from_the_test_index(world):
    world.index.publish(executorch("7.2.0+cpu", ["torch>=8.3.0,<8.4"]), "test")
    world.index.publish(wheel("torch", "8.3.0+cpu"), "test")
    world.index.publish(wheel("torchvision", "0.53.0+cpu", ["torch==8.3.0"]), "test")
    stack = world.build("rc:7.2.0").stack
    assert (stack.lane, stack.versions["torch"]) == (None, "8.3.0+cpu")
    world.index.publish(executorch("7.2.0+cpu", ["torch>=8.3.0"], exir="RC = 2"), "test")
    assert world.stacks().locker.keep("rc:7.2.0", again=False).key != stack.key
    assert world.build("rc").stack.key != stack.key
    with pytest.raises(Unresolvable, match=r"Did you mean 7\.2\.0"):
        world.names("rc:7.2.1")


def test_pin_takes_what_is_new_and_goes_on_past_a_lane_that_fails(world):
    world.harness("pin", "release")
    world.index.release(executorch("7.2.0", ["torch==8.2.0"]), "2026-07-01")
    world.index.release(executorch("7.2.1", ["torch==8.2.0"]), "2026-07-02")
    world.index.publish(executorch("7.3.0+cpu", ["torch==8.2.0"]), "test")
    name = night(world, 18)
    result = world.harness("pin", "--json")
    assert [s["name"] for s in result.json["stacks"]] == ["7.2.0", "7.2.1", name, "rc:7.3.0"]
    assert result.returncode == 3
    assert "the nightly index has no torch" in result.stderr
    assert list(world.root.glob("locks/*/7.2.1.json"))
