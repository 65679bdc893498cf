"""However the harness ends, nothing is lost and nothing lives on."""

import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.runner.cli import COMMAND, NEWEST

pytestmark = pytest.mark.stack

CASES = """
import subprocess, time
from pathlib import Path

@case(flows=["portable"], variants=["1", "2"])
def a_quick(_):
    return Case(torch.nn.ReLU(), (torch.ones(2),))

@case(flows=["portable"], variants=["1", "2"])
def b_stuck(variant):
    if os.path.exists("stay"):
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        Path(f"stuck-{variant}").touch()
        time.sleep(1000)
    return Case(torch.nn.ReLU(), (torch.ones(2),))
"""
WAITING = """
import time

@case(flows=["portable"], variants=["1", "2", "3"])
def relu(variant):
    while variant == "3" and os.path.exists("stay"):
        open("stuck", "w").close()
        time.sleep(0.1)
    return Case(torch.nn.ReLU(), (torch.ones(2),))
"""


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def start(scratch, *arguments):
    command = [*COMMAND, "run", "--stack", NEWEST, *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command,
        cwd=scratch.root,
        start_new_session=True,
        # A shell's background jobs, as these tests may be, ignore SIGINT and pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **quiet,
    )


def interrupt(scratch, send):
    for marker in scratch.root.glob("stuck-*"):
        marker.unlink()
    harness = start(scratch, "-n", "2")
    wait_until(lambda: list(scratch.root.glob("stuck-*")) and len(scratch.stored()) >= 2)
    family = psutil.Process(harness.pid).children(recursive=True)
    assert any(process.name() == "sleep" for process in family)
    send(harness.pid)
    _, errors = harness.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, family)))
    assert sorted(outcome.case for outcome in scratch.stored()) == ["a_quick[1]", "a_quick[2]"]
    return harness.returncode, errors


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_kill_and_ctrl_c_then_two_runs_at_once(scratch):
    scratch.cases("slow", CASES)
    stay = scratch.write("stay", "")

    interrupt(scratch, lambda pid: os.kill(pid, signal.SIGKILL))
    code, errors = interrupt(scratch, lambda pid: os.killpg(pid, signal.SIGINT))
    assert code == 130
    assert "Traceback" not in errors

    stay.unlink()
    other = start(scratch, "-n", "1", "-k", "b_stuck[2]")
    ran = scratch.run("-n", "1", "-k", "not b_stuck[2]")
    other.communicate()
    assert (ran.code, other.returncode) == (0, 0)
    assert [o["case"] for o in ran.outcomes if not o["cached"]] == ["b_stuck[1]"]
    assert len(scratch.stored()) == 4


@pytest.mark.skipif(not psutil.LINUX, reason="limits another process")
def test_a_disk_that_fills_leaves_the_finished_cells_on_show(scratch):
    scratch.cases("slow", WAITING)
    stay = scratch.write("stay", "")
    harness = start(scratch, "-n", "1", "--json")
    wait_until(lambda: (scratch.root / "stuck").exists() and len(scratch.stored()) == 2)
    psutil.Process(harness.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    stay.unlink()
    _, printed = harness.communicate(timeout=300)
    assert harness.returncode == 3
    assert "incomplete" in printed
    assert "relu[2]" in printed.partition(" flow ")[2]
    assert "nothing ran" not in printed
