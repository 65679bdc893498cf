"""Commands that are stopped from outside leave no traceback and no stray file."""

import signal
import subprocess
import sys

import pytest

from harness.history import History
from tests.factories import failed

# Runs the command, which sends itself a signal when it first calls the function of that name.
SIGNALLED = """
import os, signal, sys
from harness.cli.main import main

number, where = int(sys.argv.pop(1)), sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)

def watch(frame, event, _):
    if f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" == where:
        sys.settrace(None)
        os.kill(os.getpid(), number)

sys.settrace(watch)
main()
"""


def signalled(folder, number, where, *arguments):
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), where, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "where", ["typer.<module>", "sqlalchemy.<module>", "harness.history.exchange.import_history"]
)
def test_ctrl_c_is_quiet(tmp_path, where):
    (tmp_path / "a.jsonl").touch()
    ended = signalled(tmp_path, signal.SIGINT, where, "import", "a.jsonl")
    assert (ended.returncode, ended.stderr.strip()) == (130, "")


def test_a_killed_export_leaves_nothing(tmp_path):
    with History.open(tmp_path / "results.db") as history:
        history.add(failed())
    (tmp_path / "out").mkdir()
    arguments = ("export", "out/history.jsonl.gz", "--db", "results.db")
    ended = signalled(tmp_path, signal.SIGKILL, "harness.history.exchange._lines", *arguments)
    assert ended.returncode == -signal.SIGKILL
    assert list((tmp_path / "out").iterdir()) == []
