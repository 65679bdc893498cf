"""One import of torch for the stacks at all of a package's commits."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from harness.runner.client.messages import FlowRef
from harness.runner.client.process import ProbeLost, Process
from harness.runner.client.server import listen, socket_path

# Seconds for the shared probe's imports.
_PATIENCE = 600


@contextlib.contextmanager
def forked_root(shared: str, python: Path, scratch: str, warm: Sequence[FlowRef]) -> Iterator[None]:
    """Gives the probe in `scratch`, which has no warm root, a fork of the `shared` one's.

    If that fails, its cells get fresh processes, as they do wherever there is no warm root.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(ProbeLost):
            session = Process.session(shared, False, _PATIENCE)
            held.callback(_end, session)
            Path(socket_path(scratch, False)).unlink()
            with listen(socket_path(scratch, False)) as listener:
                root = session.child(spawn=False)
                root.serve(listener, python=str(python), scratch=scratch, flows=warm)
        yield


def _end(session: Process) -> None:
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(session.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
    session.end()
