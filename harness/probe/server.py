"""The probe's processes. Each answers requests on one connection: do a step, fork, or reap.

    root (nothing imported) -- a session for each worker -- a spawned process for each cell
      `- warm root          -- a session for each worker -- file -- case -- flow

A session runs no case code. It adopts what a cell leaves behind, so that the host finds it.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import random
import resource
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NoReturn

from harness.probe import channel, steps
from harness.probe.orphans import adopt_orphans


def main(mode: str, *arguments: str) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if mode == "spawned":
        _serve(Connection(int(arguments[0])))
    cold, warm = (socket.socket(fileno=int(descriptor)) for descriptor in arguments[:2])
    flows = json.loads(arguments[2])
    if flows is not None:
        _fork(lambda: _warm_root(warm, flows), closing=cold)
    warm.close()
    _accept(cold)


def _warm_root(listener: socket.socket, flows: list[dict[str, str]]) -> None:
    steps.warm_up(flows)
    _accept(listener)


def _accept(listener: socket.socket) -> NoReturn:
    def session() -> None:
        adopt_orphans()
        _serve(Connection(accepted.detach()))

    while True:
        accepted, _ = listener.accept()
        with accepted:
            _fork(session, closing=listener)


def _fork(work: Callable[[], None], closing: socket.socket | Connection[Any, Any]) -> int:
    if pid := os.fork():
        return pid
    try:
        closing.close()
        work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _serve(connection: Connection[Any, Any]) -> NoReturn:
    os.set_inheritable(connection.fileno(), False)
    channel.attach(connection)
    path = channel.stack_dump(Path(tempfile.gettempdir()), os.getpid())
    with path.open("w") as dump, contextlib.suppress(EOFError, ConnectionError):
        faulthandler.enable(dump, all_threads=False)
        faulthandler.register(signal.SIGUSR1, dump, all_threads=False)
        channel.send(reply=os.getpid())
        while True:
            channel.send(reply=_answer(connection, **json.loads(connection.recv_bytes())))
    os._exit(0)


def _answer(connection: Connection[Any, Any], request: str, **arguments: Any) -> Any:
    if request == "child":
        return _start_child(connection, **arguments)
    if request == "exit":
        # The interpreter's own way out, with its exit handlers and destructors.
        gc.unfreeze()
        sys.exit()
    if request == "reap":
        return os.waitstatus_to_exitcode(os.waitpid(arguments["pid"], 0)[1])
    return steps.perform(request, arguments)


def _start_child(connection: Connection[Any, Any], spawn: bool) -> int:
    control, log = recv_handle(connection), recv_handle(connection)
    random_state = random.getstate()

    def child() -> None:
        # Python reseeds this generator in a fork, which a script would not see.
        random.setstate(random_state)
        # Its own group, so that a case that signals its group reaches nothing else.
        os.setpgid(0, 0)
        for stream in (1, 2):
            os.dup2(log, stream)
        os.close(log)
        if spawn:
            os.set_inheritable(control, True)
            entry = str(Path(__file__).with_name("__main__.py"))
            os.execv(sys.executable, [sys.executable, "-u", entry, "spawned", str(control)])
        _serve(Connection(control))

    pid = _fork(child, closing=connection)
    os.close(control)
    os.close(log)
    return pid
