import os

import pytest

from harness.errors import IncompleteError, UsageError
from harness.stacks import Unresolvable
from harness.stacks.model import LayerTerms
from tests.stacks.fake_wheels import executorch, wheel
from tests.stacks.loopback import Reply

BACKEND = """
import pathlib, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    pathlib.Path("litter").touch()
    with zipfile.ZipFile(f"{wheel_directory}/mine-1.0-py3-none-any.whl", "w") as archive:
        archive.write("mine.py")
        info = "mine-1.0.dist-info/"
        metadata = "Metadata-Version: 2.1\\nName: mine\\nVersion: 1.0\\nRequires-Dist: torch\\n"
        archive.writestr(info + "METADATA", metadata)
        archive.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr(info + "RECORD", "")
    return "mine-1.0-py3-none-any.whl"
"""


def layer(world, *requirements, spec="7.1.0", **terms):
    stacks = world.stacks()
    return stacks.layer(*stacks.resolve(spec), requirements, world.root, LayerTerms(**terms))


def test_a_layer_holds_only_what_the_stack_lacks_as_of_its_day(world):
    needs = ["executorch", "torch", "tokens", "helper"]
    world.index.release(wheel("helper", "1.0"), "2026-01-01")
    world.index.release(wheel("models", "1.0", needs), "2026-01-01")
    world.index.release(wheel("models", "2.0", needs), "2026-12-01")
    made = layer(world, "models", spec="canary")
    assert made.versions == {"helper": "1.0", "models": "1.0"}
    with world.use("canary") as environment:
        folder = environment.install(made)
        assert sorted(path.parent.name for path in folder.glob("*/__init__.py")) == [*made.versions]
        assert not list(environment.python.parents[1].glob("lib/*/*/models"))
        assert world.stacks().store.prune(0) == []
    assert layer(world, "models>=2").versions["models"] == "2.0"


def test_requirements_that_the_stack_meets_add_nothing(world):
    made = layer(world, "torch>=8", "absent; python_version < '3'")
    with world.use("7.1.0") as environment:
        assert not list(environment.install(made).glob("*/"))


def test_a_layer_moves_what_it_must_but_nothing_under_test(world):
    world.index.release(wheel("tokens", "2.0"), "2026-12-01")
    world.index.release(wheel("models", "1.0", ["tokens>=2", "setuptools"]), "2026-12-01")
    moved = layer(world, "models", spec="canary")
    assert (moved.versions, moved.replaces) == ({"models": "1.0", "tokens": "2.0"}, ("tokens",))
    with pytest.raises(
        Unresolvable, match=r"torch==8\.0\.0 on 7\.1\.0, which keeps .*torch 8\.1\.0"
    ):
        layer(world, "torch==8.0.0")
    world.index.release(executorch("7.1.1", ["torch==8.1.0", "tokens<2"]), "2026-04-10")
    with pytest.raises(Unresolvable, match=r"executorch.=7\.1\.1 depends on tokens<2"):
        layer(world, "models", spec="7.1.1")


def test_an_extra_brings_what_the_stacks_own_build_pins(world):
    for version in ("1.0", "2.0"):
        world.index.release(wheel("compiler", version), "2026-01-01")
    extras = ["compiler==1.0; extra == 'npu'", "absent; extra == 'other'"]
    world.index.release(executorch("7.1.1", ["torch==8.1.0", *extras]), "2026-04-10")
    assert layer(world, "executorch[npu]", spec="7.1.1").versions == {"compiler": "1.0"}
    assert layer(world, "executorch[npu]").versions == {}


def test_a_flow_takes_the_tool_of_the_stacks_day_even_if_it_moves_a_package(world):
    world.index.release(wheel("tokens", "0.9"), "2026-01-01")
    world.index.release(wheel("compiler", "1.0", ["tokens<1"]), "2026-01-01")
    world.index.release(wheel("compiler", "2.0"), "2026-12-01")
    assert layer(world, "compiler").versions == {"compiler": "2.0"}
    assert layer(world, "compiler", day_first=True).versions == {"compiler": "1.0", "tokens": "0.9"}
    assert layer(world, "compiler", day_first=True, keeps=("tokens",)).versions == {
        "compiler": "1.0"
    }


def test_no_solution_is_remembered_for_a_day_and_an_outage_not_at_all(world):
    world.index.fail("/simple/late", Reply(503))
    with pytest.raises(IncompleteError):
        layer(world, "late")
    world.index.recover()
    with pytest.raises(Unresolvable):
        layer(world, "late")
    world.index.release(wheel("late", "1.0"), "2026-12-01")
    with pytest.raises(Unresolvable):
        layer(world, "late")
    (refusal,) = world.cache.glob("layers/*.refused")
    os.utime(refusal, (0, 0))
    assert layer(world, "late").versions == {"late": "1.0"}


def test_being_offline_is_not_taken_for_no_solution(world, monkeypatch):
    world.identify("7.1.0")
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(IncompleteError):
        layer(world, "anything")


def test_a_local_package_follows_its_contents(world):
    source = world.root / "my package"
    source.mkdir()
    (source / "backend.py").write_text(BACKEND)
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    keys = []
    with world.use("7.1.0") as environment:
        for code in ("A = 1", "A = 2", "A = 1"):
            (source / "mine.py").write_text(code)
            made = layer(world, "./my package")
            assert (environment.install(made) / "mine.py").read_text() == code
            keys.append(made.key)
    assert keys[0] == keys[2] != keys[1]
    assert layer(world, f"mine @ {source.as_uri()}").key == keys[2]
    assert not (source / "litter").exists()


@pytest.mark.parametrize("text", ["./missing", "--index-url=x", "", "a b"])
def test_what_is_no_requirement_is_refused(world, text):
    with pytest.raises(UsageError, match="is not a requirement"):
        layer(world, text)


def test_a_layer_on_an_existing_environment_stays_out_of_it(world):
    world.index.release(wheel("models", "1.0", ["tokens"]), "2026-01-01")
    stacks = world.stacks()
    pin = stacks.existing(world.build("7.1.0").python)
    with stacks.use(pin) as environment:
        folder = environment.install(stacks.layer(pin, ["models"], world.root))
        assert [path.parent.name for path in folder.glob("*/__init__.py")] == ["models"]
    assert "models" not in stacks.identify(stacks.existing(environment.python)).versions
