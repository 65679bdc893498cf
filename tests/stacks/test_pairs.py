"""Which torch and torchao an unreleased executorch gets, and how a wrong pair shows."""

import subprocess
import sys

import pytest

from harness.errors import IncompleteError
from harness.stacks import BrokenStack, Unresolvable
from harness.stacks.torch_pin import pin_in
from tests.stacks.fake_wheels import executorch, sha, wheel
from tests.stacks.loopback import Reply
from tests.stacks.test_nightlies import night, stamp, torch_night

CONSTANTS = 'TORCH_VERSION = "8.3.0"\n# NIGHTLY_VERSION = "dev1"\nNIGHTLY_VERSION = "dev20260810"\n'
FORMATTED = 'wanted = [f"torch=={TORCH_VERSION}.{NIGHTLY_VERSION}" if pinned else "torch"]'


def with_source(world, day, installer, requires=()):
    for name, text in {"install_requirements.py": installer, "torch_pin.py": CONSTANTS}.items():
        world.github.files["pytorch/executorch", sha(stamp("7.2.0", day)), name] = text
    return night(world, day, requires)


@pytest.mark.parametrize(
    ("installer", "pin"),
    [
        ('# "torch==8.0.0"\nwanted = ["torch==8.1.0", "torchao==0.1.0"]', "8.1.0"),
        (FORMATTED, "8.3.0.dev20260810"),
        ('NIGHTLY_VERSION = "dev20250101"\nf"torch==8.1.0.{NIGHTLY_VERSION}"', "8.1.0.dev20250101"),
        ('"torch==8.1.0" if is_mac else "torch==8.2.0"', None),
        ('f"torch=={latest()}"', None),
        ("", None),
    ],
)
def test_the_installer_decides(installer, pin):
    assert pin_in({"install_requirements.py": installer, "torch_pin.py": CONSTANTS}.get) == pin


def test_each_night_gets_the_pin_of_its_own_commit(world):
    world.configure('built-for = { 2026-01-01 = "8.0.0" }')
    torch_night(world, 10)
    nights = [
        with_source(world, 18, '"torch==8.1.0"'),
        with_source(world, 19, '"torch==8.2.0"', ["torch>=8.1.0a0"]),
        with_source(world, 20, FORMATTED),
    ]
    torches = [world.identify(name).versions["torch"] for name in nights]
    assert torches == ["8.1.0", "8.2.0", stamp("8.3.0", 10)]


def test_without_a_pin_nothing_is_guessed(world, monkeypatch):
    name = night(world, 18, ())
    with pytest.raises(Unresolvable, match="no pin was found in its source"):
        world.identify(name)
    world.github.route("GET", "/refusing/.*", lambda _: Reply(401))
    monkeypatch.setenv("GITHUB_API_URL", f"{world.github.url}/refusing")
    with pytest.raises(IncompleteError, match="cannot read the torch pin"):
        world.identify(name)


def test_a_candidate_takes_torchao_from_the_test_index_only_if_it_is_unreleased(world):
    for version in ("0.17.0+cpu", "0.18.0+cpu"):
        world.index.publish(wheel("torchao", version), "test")
    for version, torchao in (("7.2.0", "torchao>=0.17.0"), ("7.3.0", "torchao>=0.18.0")):
        world.index.publish(executorch(f"{version}+cpu", ["torch==8.2.0", torchao]), "test")
    assert world.identify("rc:7.2.0").versions["torchao"] == "0.17.0"
    assert world.build("rc:7.3.0").stack.versions["torchao"] == "0.18.0+cpu"


@pytest.mark.skipif(sys.platform != "linux", reason="links a library with undefined symbols")
def test_a_library_that_lacks_a_symbol_of_torch_breaks_the_stack(world, tmp_path):
    def night_with(day, namespace):
        code = f"namespace {namespace} {{ void gone(); }} void kernel() {{ {namespace}::gone(); }}"
        library = tmp_path / "library.so"
        command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=code, text=True, check=True)
        files = {"executorch/kernels/quantized/libquantized_ops_aot_lib.so": library.read_bytes()}
        return night(world, day, ["torch==8.1.0"], files=files)

    with pytest.raises(BrokenStack, match="undefined symbol: _ZN3c104goneEv"):
        world.build(night_with(18, "c10"))
    assert world.build(night_with(19, "executorch")).stack.name.endswith("19")
