"""Cases that misbehave, all in one run."""

import os
from pathlib import Path

import psutil
import pytest

from tests.runner.cli import Scratch

pytestmark = pytest.mark.stack

STRAY = f"1000.{os.getpid()}"
AT_IMPORT = {
    "segfault": "crashed",
    "abort": "crashed",
    "quit": "crashed",
    "exit": "crashed",
    "hang": "timeout",
    "stdin": "error",
    "hoard": "crashed",
    "child": "passed",
}
ENVIRONMENT = {
    "STRAY_SECONDS": STRAY,
    "GITHUB_TOKEN": "ghs_neverseen",
    "INNOCENT_NAME": "alsoneverseen",
    "PASSED_TOKEN": "hf_askedforbythecase",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("faults"), "memory-limit-gb = 2")
    scratch.copy_cases(Path(__file__).with_name("faults"))
    for name in AT_IMPORT:
        scratch.cases(
            f"at_import_{name}",
            f"""
            from misdeeds import MISDEEDS
            MISDEEDS[{name!r}]()

            @case(flows=["portable"], timeout={3 if name == "hang" else 300}, env=["STRAY_SECONDS"])
            def at_import_{name}():
                return Case(torch.nn.ReLU(), (torch.ones(2),))
            """,
        )
    scratch.cases(
        "shared_state",
        """
        import time
        time.sleep(1)
        source = open(__file__)

        @case(flows=["portable"], variants=["a"], timeout=0.5)
        @case(flows=["portable"], variants=["b", "c"])
        def shares(_):
            assert source.read()
            return Case(torch.nn.ReLU(), (torch.ones(2),))
        """,
    )
    return scratch


@pytest.fixture(scope="module")
def ran(project):
    return project.run("-n", "2", **ENVIRONMENT)


@pytest.fixture(scope="module")
def stored(project, ran):
    return {outcome.case: outcome for outcome in project.stored()}


@pytest.mark.parametrize(
    ("misdeed", "status", "kind"),
    [
        ("segfault", "crashed", "SIGSEGV"),
        ("abort", "crashed", "SIGABRT"),
        ("quit", "crashed", "Exit"),
        ("exit", "crashed", "Exit"),
        ("hang", "timeout", "Timeout"),
        ("fork", "crashed", "SIGSEGV"),
        ("group", "crashed", "SIGSEGV"),
        ("stdin", "failed", "EOFError"),
        ("flood", "failed", "RuntimeError"),
        ("hoard", "crashed", "MemoryLimit"),
        ("killed", "error", "SIGKILL"),
        ("disk", "error", "OSError"),
    ],
)
def test_a_fault_is_an_outcome_with_its_stage(ran, stored, misdeed, status, kind):
    assert ran.verdict(f"in_export[{misdeed}]") == (status, "export")
    assert stored[f"in_export[{misdeed}]"].failure.kind == kind


@pytest.mark.parametrize(("misdeed", "status"), AT_IMPORT.items())
def test_a_fault_at_import(ran, misdeed, status):
    stage = "compare" if status == "passed" else "setup"
    assert ran.verdict(f"at_import_{misdeed}") == (status, stage)


def test_a_fault_in_eager(ran):
    assert ran.verdict("in_eager[segfault]") == ("crashed", "eager")
    assert ran.verdict("in_eager[stdin]") == ("error", "eager")


def test_neighbours_are_unharmed(ran):
    assert ran.verdict("vandal") == ("error", "build")
    for case in ("well_behaved[a]", "well_behaved[z]", "in_export[child]"):
        assert ran.verdict(case) == ("passed", "compare")


def test_neighbours_share_neither_a_timeout_nor_an_open_file(ran):
    assert [ran.one(f"shares[{v}]")["status"] for v in "abc"] == ["timeout", "passed", "passed"]


def test_a_crash_and_a_hang_name_their_line(stored):
    assert stored["in_export[segfault]"].failure.user_line.endswith("ctypes.string_at(0)")
    assert stored["in_export[hang]"].failure.user_line.startswith("cases/misdeeds.py:")


def test_a_message_cannot_steer_the_terminal(ran):
    assert "broke torch" in ran.err
    assert not set("\x1b\x07") & set(ran.err)


def test_the_log_keeps_its_end(stored):
    log = stored["in_export[flood]"].failure.log
    assert "\ufffd\ufffd last words" in log
    assert len(log) <= 16 * 1024


def test_no_process_is_left(project, ran):
    for process in psutil.process_iter(["cmdline", "cwd"]):
        assert STRAY not in (process.info["cmdline"] or ())
        assert process.info["cwd"] != str(project.root)


def test_what_the_machine_caused_is_never_reused(ran, stored):
    for misdeed in ("hang", "hoard", "killed", "disk"):
        assert stored[f"in_export[{misdeed}]"].reuse_key is None
    assert stored["in_export[segfault]"].reuse_key
    assert ran.code == 3


def test_secrets_stay_with_the_host(project, ran, stored):
    failure = stored["in_export[environment]"].failure
    assert failure.message == "token is ***"
    assert "'PATH'" in failure.log
    assert "GITHUB_TOKEN" not in failure.log
    for secret in ("neverseen", "askedforbythecase", "hunter2secret"):
        assert secret not in ran.out + ran.err + repr(stored)
    assert str(project.root) not in failure.traceback
