"""Starts and ends the probe of one stack. All workers share it, so it warms up once."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

import harness.probe
from harness.redaction import stack_environment
from harness.runner.tasks import FlowRef, ProbeAddress

PROBE = Path(harness.probe.__file__).resolve().parent
# CoreML and the Objective-C runtime do not survive a fork.
CAN_FORK = sys.platform == "linux"
_LONGEST_SOCKET_FOLDER = 70


@contextmanager
def running_probe(
    python: Path, cwd: Path, warm: Sequence[FlowRef] | None
) -> Iterator[ProbeAddress]:
    """`warm` names the flows to warm up; with None, every cell gets a fresh process."""
    # A socket's path holds about a hundred bytes.
    parent = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
    address = ProbeAddress(tempfile.mkdtemp(prefix="harness-", dir=parent))
    with ExitStack() as stack:
        listeners = [stack.enter_context(_listen(address.socket(fresh))) for fresh in (True, False)]
        descriptors = [listener.fileno() for listener in listeners]
        flows = json.dumps(msgspec.to_builtins(warm) if CAN_FORK else None)
        probe = [
            str(python),
            "-u",
            str(PROBE / "__main__.py"),
            "root",
            *map(str, descriptors),
            flows,
        ]
        keeper = subprocess.Popen(
            [*_KEEPER, address.scratch, ",".join(map(str, descriptors)), *probe],
            cwd=cwd,
            env=stack_environment(python) | {"TMPDIR": address.scratch},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            # Out of reach of Ctrl-C, which would otherwise be stored as a crash.
            start_new_session=True,
        )
    try:
        yield address
    finally:
        keeper.communicate()


# The scrubbed environment has no PYTHONPATH, so the keeper is told where the host's packages are.
_KEEPER = [
    sys.executable,
    "-I",
    "-c",
    f"import sys; sys.path[:0] = {[str(PROBE.parent.parent), *filter(None, sys.path)]!r}\n"
    "from harness.runner.keeper import main; main(*sys.argv[1:])",
]


def _listen(path: str) -> socket.socket:
    # Bound here, so that a worker can connect at once and wait out the warm-up.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(1024)
    return listener
