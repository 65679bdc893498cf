"""A folder carries what its script needs, and no more."""

import json
import subprocess
import sys
import zipfile

import pytest

from harness.repro import needs
from harness.repro.data import with_data
from harness.repro.script import Script
from harness.runner.collect.casefile import CaseFile
from harness.stacks.model import Package, Wheel
from tests import factories as make
from tests.repro.shared_probe import reproductions
from tests.runner.cli import Scratch


def local(name, *dependencies):
    wheel = Wheel(filename=f"{name}.whl", source="/built", size=1, contents="", python_files="")
    return Package(name=name, version="1", needs=dependencies, wheel=wheel)


PACKAGES = [
    local("base"),
    local("team", "base", "einops"),
    Package(name="einops", version="1"),
    Package(name="hub", version="1", needs=("yaml", "torch")),
    Package(name="yaml", version="1"),
]


@pytest.mark.parametrize(
    ("imported", "hidden", "expected"),
    [
        ("", "", ""),
        ("hub", "", "hub yaml"),
        ("team", "", "base team einops"),
        ("", "base", "base"),
        ("hub", "einops", "einops hub yaml"),
        ("", "team", "base team einops"),
        ("", "absent", None),
    ],
)
def test_a_package_goes_along_only_if_it_is_needed(imported, hidden, expected):
    def suffices(packages):
        return set(hidden.split()) <= {package.name for package in packages}

    kept = needs.fewest(set(imported.split()), PACKAGES, suffices)
    assert (None if kept is None else " ".join(p.name for p in kept)) == expected


def test_imports_lead_to_packages_even_in_a_shared_namespace(tmp_path):
    for name, file in {"Corp_A": "corp/a/__init__.py", "corp_b": "corp/b.py", "c": "c.py"}.items():
        Scratch(tmp_path).write(f"{name}-1.dist-info/METADATA", f"Name: {name}")
        Scratch(tmp_path).write(f"{name}-1.dist-info/RECORD", f"{file},,")
        Scratch(tmp_path).write(file, "")
    sources = ["def f():\n    from corp.a.deep import g\n    return 'import c'", "not python!"]
    assert needs.imported(sources, str(tmp_path)) == {"corp-a"}
    assert needs.imported(["from corp import b"], str(tmp_path)) == {"corp-b"}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("weights/a.pt", "'weights/a.pt'"),
        ("weights/a.pt", "Path('weights', 'a' + '.pt')"),
        ("weights/a.pt", "Path(__file__).parents[1] / 'weights/a.pt'"),
        ("weights/a.pt", "Path(__file__).parent / '../weights/a.pt'"),
        ("cases/a.pt", "'cases/a.pt'"),
        ("cases/a.pt", "Path(__file__).with_name('a.pt')"),
    ],
)
def test_a_script_finds_its_data_from_any_folder(tmp_path, name, path):
    scratch = Scratch(tmp_path)
    file = CaseFile(scratch.cases("project", ""), scratch.root)
    read = [name, "other/b.pt", ".env"]
    for one in read:
        scratch.write(one, "")
    outcome = make.failed(info=make.info(files={f"../{one}": "" for one in read}))
    code = f"from pathlib import Path\n\nsettings = '.env'\nprint(Path({path}).read_text())\n"
    script = with_data(Script(code), file, tmp_path, outcome)
    assert script.files == {name: tmp_path / name}
    scratch.write(f"out/{name}", "the copy")
    command = [sys.executable, scratch.write("out/repro.py", script.code)]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "the copy\n"


WHEEL = "secret-1-py3-none-any.whl"
SECRET = """
import torch

@torch.library.custom_op("team::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2

twice.register_fake(torch.empty_like)

class Net(torch.nn.Linear):
    def forward(self, x):
        return torch.nn.functional.gelu(super().forward(x), approximate="tanh")
"""
CASES = f"""
# /// script
# dependencies = ["../{WHEEL}"]
# ///
import pickle
import torch
from harness import Case, case
from secret import Net

@case(flows=["xnnpack"])
def imports() -> Case:
    return Case(Net(8, 8), (3 * torch.randn(4, 8),))

class Custom(torch.nn.Module):
    def forward(self, x):
        return torch.ops.team.twice(x.sin())

@case(flows=["portable"])
def custom() -> Case:
    return Case(Custom(), (torch.randn(3),))

@case(flows=["xnnpack"])
def unpickles() -> Case:
    with open("checkpoints/class.pkl", "rb") as stream:
        return Case(pickle.load(stream)(8, 8), (3 * torch.randn(4, 8),))
"""


@pytest.fixture(scope="module")
def reproduction(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("team"))
    files = {
        "secret.py": SECRET,
        "secret-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: secret\nVersion: 1\n",
        "secret-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    record = "secret-1.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record])
    with zipfile.ZipFile(scratch.root / WHEEL, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(zipfile.ZipInfo(name), text)
    scratch.write("cases/team.py", CASES)
    scratch.write("checkpoints/class.pkl", "csecret\nNet\n.")
    with reproductions(scratch.root, "1.5.1") as (made, _):
        yield made


@pytest.mark.stack
def test_a_shrunk_folder_has_no_trace_of_the_teams_package(reproduction, tmp_path):
    summary = reproduction("imports", "xnnpack").write(tmp_path, 600)
    assert (summary.verified, summary.operators, summary.private) == (True, ["aten.gelu"], ())
    for name in summary.files:
        assert b"secret" not in name.encode() + (tmp_path / name).read_bytes()


@pytest.mark.stack
def test_a_custom_operator_keeps_its_package(reproduction, tmp_path):
    summary = reproduction("custom", "portable").write(tmp_path, 600)
    assert summary.verified
    assert WHEEL in summary.private


@pytest.mark.stack
def test_a_package_that_no_line_imports_goes_along_if_needed_and_is_named(reproduction, tmp_path):
    assert reproduction("unpickles", "xnnpack").write(tmp_path, None).verified
    private = json.loads((tmp_path / "summary.json").read_text())["private"]
    assert private == [WHEEL, "repro.py", "checkpoints/class.pkl"]
    assert all((tmp_path / name).is_file() for name in private)
