"""Mistakes get a short message, before any stack is built."""

import sys

import pytest

from tests.runner.cli import Scratch

RELU = """
@case{}
def relu():
    return Case(torch.nn.ReLU(), (torch.ones(2),))
"""


def refused(scratch, *arguments):
    cache = scratch.root / "cache"
    ran = scratch.harness("run", *arguments, HARNESS_CACHE=str(cache))
    assert ran.code == 2, ran.err
    assert "Traceback" not in ran.err
    assert len(ran.err.splitlines()) <= 4
    assert not list(cache.glob("envs/*"))
    return ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--stack", "nigthly"], "nigthly"),
        (["--flow", "xnpack"], "Did you mean xnnpack?"),
        (["-k", "nothing"], "no cell matches cases/ -k 'nothing'"),
        (["-k", "a and"], "-k 'a and'"),
        (["--tag", "nothing"], "no cell matches"),
        (["--shard", "0/2"], "--shard takes I/N"),
        (["--python", "/no/python"], "/no/python is not a Python"),
        (["cases/missing.py"], "no file or folder cases/missing.py"),
    ],
)
def test_mistyped_arguments(scratch, arguments, cause):
    scratch.cases("relu", RELU.format(""))
    assert cause in refused(scratch, *arguments)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:", "relu.py:13: does not parse"),
        (RELU.format("(flow=['portable'])"), "unknown field `flow`"),
        (RELU.format("(flows='portable')"), "Expected `array`"),
        (RELU.format("(flows=['portible'])"), "Did you mean portable?"),
        (RELU.format("(needs=['>= 1'])"), "is not of the form"),
        (RELU.format("") * 2, "relu is declared twice"),
    ],
)
def test_faulty_case_files(scratch, source, cause):
    scratch.cases("relu", source)
    assert cause in refused(scratch)


def test_a_mistyped_setting(tmp_path):
    assert "unknown field `time-out`" in refused(Scratch(tmp_path, "time-out = 3"))


def test_git_bisect_is_told_to_skip(scratch):
    assert scratch.harness("run", "--git-bisect", "--python", "/no/python").code == 125


def test_an_environment_that_cannot_be_imported_is_reported_once(scratch):
    scratch.cases("relu", RELU.format(""))
    ran = scratch.harness("run", "--python", sys.executable, "--json")
    assert ran.code == 3
    assert ran.err.count("No module named 'torch'") == 1
    assert {(o["status"], o["stage"]) for o in ran.outcomes} == {("error", "setup")}
    assert scratch.stored() == []


def test_a_folder_or_a_file_without_a_case(scratch):
    scratch.cases("relu", RELU.replace("@case{}", ""))
    scratch.write("tests/test_own.py", "")
    assert "no function in relu.py is marked with @case" in refused(scratch)
    assert "no file in tests imports `harness`" in refused(scratch, "cases", "tests")


@pytest.mark.parametrize("tests", ["tests", "tests/test_own.py", "tests/test_own.py::test_it", "."])
def test_pytest_never_passes_over_a_projects_own_tests(scratch, tests):
    scratch.cases("relu", RELU.format(""))
    scratch.write("tests/test_own.py", "def test_it():\n    assert False")
    ran = scratch.call(sys.executable, "-m", "pytest", tests, "cases")
    assert ran.code == 2
    assert "test_own.py is a pytest file" in ran.out + ran.err
