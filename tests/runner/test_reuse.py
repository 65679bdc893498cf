"""An outcome is reused only while all that went into it is unchanged."""

import shutil

import pytest

from harness.analysis import settle
from tests.runner.cli import NEWEST, OLDER

pytestmark = pytest.mark.stack

CASES = """
from pathlib import Path

def scaled(factor):
    return Case(Apply(lambda x: x * factor), (torch.ones(2),))

@case(flows=["portable"])
def imports():
    import helper
    return scaled(helper.FACTOR)

@case(flows=["portable"])
def reads():
    return scaled(int(Path("factor.txt").read_text()))

@case(flows=["portable"], env=["FACTOR"])
def variable():
    return scaled(int(os.environ["FACTOR"]))

@case(flows=["portable"], requires=["../library"])
def requires():
    import library
    return scaled(library.FACTOR)

@case(flows=["portable"])
def untouched():
    with open("ran.log", "a") as log:
        log.write("ran\\n")
    return scaled(2)
"""
LIBRARY = """
[project]
name = "library"
version = "1"
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
"""


def test_each_input_of_a_case_is_part_of_its_key(scratch):
    scratch.cases("inputs", CASES)
    scratch.write("library/pyproject.toml", LIBRARY.replace('"1"', '"1"\ndescription = "x"'))

    def cached_with(factor):
        scratch.write("cases/helper.py", f"FACTOR = {factor}")
        scratch.write("library/library.py", f"FACTOR = {factor}")
        scratch.write("factor.txt", factor)
        ran = scratch.run("-n", "1", FACTOR=factor)
        assert ran.code == 0, ran.err
        return {outcome["case"] for outcome in ran.outcomes if outcome["cached"]}

    assert cached_with("2") == set()
    assert cached_with("2") == {"imports", "reads", "variable", "requires", "untouched"}
    assert cached_with("3") == {"untouched"}
    assert (scratch.root / "ran.log").read_text() == "ran\n"


LOOKS = """
import glob, shutil, sqlite3
from pathlib import Path

HERE = Path(__file__).resolve().parent
KIND = "safe" + "tensors"

def native(path):
    import ctypes
    libc = ctypes.CDLL(None)
    libc.close(libc.open(path.encode(), 0))

def checkpoint():
    from safetensors.torch import load_file
    return load_file(f"data/weights.{KIND}")

def library():
    import filecmp
    return filecmp.cmpfiles("data", "data", ["a"])

LOOKS = {
    "exists": lambda: (HERE / "new.flag").exists(),
    "isfile": lambda: os.path.isfile("data/gone"),
    "access": lambda: os.access("cases/new.flag", os.R_OK),
    "size": lambda: os.path.getsize("data/a"),
    "folder_gone": lambda: os.path.isdir("empty"),
    "listdir": lambda: os.listdir(HERE),
    "glob": lambda: glob.glob("*.flag"),
    "glob_of_absent": lambda: list(Path("later").glob("*")),
    "native_path": lambda: native(str(HERE.parent / "data" / "a")),
    "native_join": lambda: native(os.path.join("data", "a")),
    "sqlite": lambda: sqlite3.connect("data/a").close(),
    "library": library,
    "checkpoint": checkpoint,
    "same_texts": lambda: list(map(os.path.exists, ["x" * 999, "\\0", "ftp://me:hunter2@host"])),
    "same_secret": lambda: os.path.exists(os.environ["MY_TOKEN"]),
    "same_folder": lambda: os.path.isdir("data"),
    "same_files": lambda: (Path("data/b").exists(), Path("never").exists(), shutil.which("x")),
}

def joining(x):
    return x * len(os.path.join("data", "b"))

def build(look):
    look()
    return Case(Apply(torch.neg), (torch.ones(2),))

for name, look in LOOKS.items():
    requires = ["safetensors"] * (look is checkpoint)
    case(name=name, flows=["portable"], requires=requires, env=["MY_TOKEN"])(
        lambda look=look: build(look)
    )

@case(flows=["portable"])
def same_strict():
    return Case(Apply(joining), (torch.ones(2),), strict=True)
"""


def test_files_that_are_tested_for_or_read_natively_are_inputs(scratch):
    def checkpoint(value):
        header = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
        content = len(header).to_bytes(8, "little") + header + bytes([value])
        (scratch.root / "data/weights.safetensors").write_bytes(content)

    def run_again():
        ran = scratch.run("-n", "1", MY_TOKEN="hunter2hunter2")
        assert ran.code == 0, ran.err
        return {outcome["case"] for outcome in ran.outcomes if not outcome["cached"]}

    scratch.cases("looks", LOOKS)
    for name in ("data/a", "data/b", "data/gone", "empty/only"):
        scratch.write(name, "")
    checkpoint(1)
    cases = run_again()
    assert run_again() == set()

    for name in ("data/a", "cases/new.flag", "new.flag", "later/file"):
        scratch.write(name, "new")
    checkpoint(2)
    (scratch.root / "data/gone").unlink()
    shutil.rmtree(scratch.root / "empty")
    assert run_again() == {case for case in cases if not case.startswith("same_")}
    assert not [path for o in scratch.stored() for path in o.info.files if "hunter2" in path]


CHANGES = """
import sys

def on_newest():
    return torch.__version__ >= "2.15"

def failing_if(condition):
    def forward(x):
        if condition and torch.compiler.is_compiling():
            raise RuntimeError("planted")
        return x + 1
    return Case(Apply(forward), (torch.ones(2),))

def count():
    with open("count", "a+") as file:
        file.write("x")
        return file.tell()

@case(flows=["portable"])
def flaky():
    fresh = "spawned" in sys.argv
    if on_newest() and (not fresh or count() % 2 == 0):
        raise KeyError("now and then")
    return failing_if(False)

@case(flows=["portable"])
def only_in_a_fork():
    return failing_if(on_newest() and "spawned" not in sys.argv)

@case(flows=["portable"])
def edited():
    assert not on_newest(), "EDIT"
    return failing_if(False)
"""


def test_fresh_processes_decide_and_an_edit_hides_nothing(scratch):
    scratch.cases("changes", CHANGES)
    assert scratch.run("-n", "1", stack=OLDER).code == 0
    scratch.cases("changes", CHANGES.replace("EDIT", "edited on the night of a regression"))

    ran = scratch.run()

    assert ran.one("flaky")["flaky"]
    fork = ran.one("only_in_a_fork")
    assert (fork["status"], fork["flaky"]) == ("passed", False)
    assert f"{NEWEST}, since {OLDER}: regressed: edited portable" in ran.err
    # It works on the older stack, so it is the stack that is blamed and not the case.
    assert (ran.verdict("edited"), ran.code) == (("error", "build"), 1)


def test_an_undone_edit_is_undone_in_the_history_too(scratch):
    scratch.cases(
        "own",
        """
        @case(flows=["portable"])
        def own():
            from team.model import forward
            return Case(Apply(forward), (torch.ones(2),))
        """,
    )
    sound, faulty = "def forward(x): return x + 1", "def forward(x): return x + 1 if x.sum() else x"
    for source, cached in ((sound, False), (faulty, False), (sound, True), (f"{sound} # ok", True)):
        scratch.write("src/team/model.py", source)
        ran = scratch.run()
        assert (ran.code, ran.one("own")["cached"]) == (source == faulty, cached)
        assert settle(scratch.stored()).outcome.status == ran.one("own")["status"]
    assert len(scratch.stored()) == 3


def test_a_file_that_one_case_names_is_no_input_of_its_neighbour(scratch):
    scratch.cases(
        "pair",
        """
        @case(flows=["portable"])
        def names():
            return Case(torch.nn.ReLU(), (torch.ones(len("weights.bin")),))

        @case(flows=["portable"])
        def neighbour():
            return Case(torch.nn.ReLU(), (torch.ones(2),))
        """,
    )
    for weights in "ab":
        scratch.write("weights.bin", weights)
        ran = scratch.run("-n", "1")
    assert (ran.one("names")["cached"], ran.one("neighbour")["cached"]) == (False, True)
