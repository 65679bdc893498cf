"""Starts and ends the probe of one stack. All workers share it, so it warms up once."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.project import PROBE
from harness.redaction import stack_environment
from harness.runner.client.messages import FlowRef

# CoreML and the Objective-C runtime do not survive a fork.
CAN_FORK = sys.platform == "linux"
_LONGEST_SOCKET_FOLDER = 70
_SECONDS_TO_END = 60


@contextmanager
def running_probe(
    python: Path,
    cwd: Path,
    warm: Sequence[FlowRef] | None,
    without: str | None = None,
    layer: str | None = None,
) -> Iterator[str]:
    """Gives its scratch folder. It warms up the flows in `warm`; with None, it never forks.

    A probe `without` a package runs no cells; see `forked_root`. One with a `layer` has that
    folder on its path before it imports anything.
    """
    # A socket's path holds about a hundred bytes.
    parent = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
    scratch = tempfile.mkdtemp(prefix="harness-", dir=parent)
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(listen(socket_path(scratch, fresh))) for fresh in (True, False)
        ]
        descriptors = [listener.fileno() for listener in listeners]
        flows = json.dumps(warm if CAN_FORK else None)
        probe = [
            str(python),
            "-u",
            str(PROBE / "__main__.py"),
            "shared" if without else "root",
            *map(str, descriptors),
            flows,
            without or "",
            layer or "",
        ]
        reaper = subprocess.Popen(
            [*_REAPER, scratch, ",".join(map(str, descriptors)), *probe],
            cwd=cwd,
            env=stack_environment(python) | {"TMPDIR": scratch},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            # Out of reach of Ctrl-C, which would otherwise be stored as a crash.
            start_new_session=True,
        )
    try:
        yield scratch
    finally:
        with suppress(subprocess.TimeoutExpired):
            reaper.communicate(timeout=_SECONDS_TO_END)


def socket_path(scratch: str, fresh: bool) -> str:
    return str(Path(scratch, "fresh" if fresh else "warm"))


# The scrubbed environment has no PYTHONPATH, so the reaper is told where the host's packages are.
_REAPER = [
    sys.executable,
    "-I",
    "-c",
    f"import sys; sys.path[:0] = {[str(PROBE.parent.parent), *filter(None, sys.path)]!r}\n"
    "from harness.runner.client.reaper import main; main(*sys.argv[1:])",
]


def listen(path: str) -> socket.socket:
    # Bound here, so that a worker can connect at once and wait out the warm-up.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(1024)
    return listener
