"""An outcome is reused only while all that went into it is unchanged."""

import pytest

from harness.analysis import settle
from tests.runner.cli import NEWEST, OLDER, Scratch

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
    assert cached_with("2") == {"imports", "reads", "variable", "requires"}
    assert cached_with("3") == set()


READERS = """
import ctypes
from pathlib import Path

def scaled(factor):
    return Case(Apply(lambda x: x * factor), (torch.ones(2),))

@case(flows=["portable"])
def native():
    libc, byte = ctypes.CDLL(None), ctypes.create_string_buffer(1)
    libc.read(libc.open(b"../outside/factor", 0), byte, 1)
    return scaled(int(byte.value))

@case(flows=["portable"])
def cache_folder():
    return Case(torch.nn.ReLU(), (torch.ones(len(torch.hub.get_dir())),))

@case(flows=["portable"])
def option():
    options = {"edge": {"_skip_dim_order": Path("flag").exists()}}
    return Case(torch.nn.ReLU(), (torch.ones(2),), options=options)

@case(flows=["portable", "needs-driver"])
def steady():
    return scaled(2)
"""
DRIVER = """
import os
from harness.probe.flows import Flow

class NeedsDriver(Flow):
    name = "needs-driver"

    def missing(self):
        return None if os.path.exists("flag") else "no driver"
"""


def test_what_is_read_unseen_is_found_by_building_again(tmp_path):
    scratch = Scratch(tmp_path / "project")
    scratch.cases("readers", READERS)
    scratch.write("flows/driver.py", DRIVER)
    scratch.write("../outside/factor", "2")
    assert (
        scratch.run("-n", "1", TORCH_HOME="a").one("steady", "needs-driver")["status"] == "skipped"
    )

    scratch.write("../outside/factor", "3")
    scratch.write("flag", "")
    ran = scratch.run("-n", "1", TORCH_HOME="longer")

    assert {(o["case"], o["flow"]): o["repeated_because"] for o in ran.outcomes} == {
        ("native", "portable"): "its graph changed",
        ("cache_folder", "portable"): "its inputs or weights changed",
        ("option", "portable"): "its graph changed",
        ("steady", "portable"): None,
        ("steady", "needs-driver"): "its flow uses os, and so may depend on more than its code",
    }
    assert {o["status"] for o in ran.outcomes} == {"passed"}
    assert [o["case"] for o in ran.outcomes if o["cached"]] == ["steady"]
    assert "run again, since its graph changed: native portable, option portable" in ran.err


GENERATED = """\
# /// script
# dependencies = ["../library"]
# ///
import library
import torch
from harness import Case, case

for name in library.NAMES:
    case(name=name, flows=["portable"])(lambda: Case(torch.nn.ReLU(), (torch.ones(2),)))
"""


def test_cases_that_a_local_dependency_adds_are_listed(scratch):
    scratch.write("cases/generated.py", GENERATED)
    scratch.write("library/pyproject.toml", LIBRARY.replace('"1"', '"1"\ndescription = "x"'))
    for names in (["a"], ["a", "b"]):
        scratch.write("library/library.py", f"NAMES = {names}")
        assert [outcome["case"] for outcome in scratch.run("-n", "1").outcomes] == names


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
    if on_newest() and not os.path.exists("mended") and (not fresh or count() % 2 == 0):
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
    assert f"{NEWEST}, since {OLDER}: regression: edited portable" in ran.err
    # It works on the older stack, so it is the stack that is blamed and not the case.
    assert (ran.verdict("edited"), ran.code) == (("error", "build"), 1)

    scratch.write("mended", "")
    again = scratch.run("-k", "flaky", "--rerun")
    assert (again.code, again.one("flaky")["flaky"]) == (0, False)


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
