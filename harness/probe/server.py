"""The probe's processes. Each answers requests on one connection: do a step, fork, or reap.

    root (nothing imported) -- a session for each worker -- a spawned process for each cell
      `- warm root          -- a session for each worker -- file -- case -- flow

A session runs no case code. It adopts what a cell leaves behind, so that the host finds it.

Stacks at the commits of one package can share a probe whose warm root lacks that package. Each
stack's warm root is then a child of one of its sessions.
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
from pathlib import Path
from typing import Any, NoReturn

from harness.probe import channel, loading, overlay, steps
from harness.probe.channel import ProbeLink
from harness.probe.orphans import adopt_orphans


def main(mode: str, *arguments: str) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if mode == "spawned":
        _serve(int(arguments[0]))
    cold, warm = (socket.socket(fileno=int(descriptor)) for descriptor in arguments[:2])
    flows = json.loads(arguments[2])
    if mode == "shared":
        cold.close()
        overlay.import_all_but(arguments[3])
        _accept(warm)
    loading.add_layer(arguments[4] or None)
    if flows is not None:
        _fork(lambda: _warm_root(warm, flows), closing=cold)
    warm.close()
    _accept(cold)


def _warm_root(listener: socket.socket, flows: list[list[str]]) -> None:
    steps.warm_up(flows)
    _accept(listener)


def _accept(listener: socket.socket) -> NoReturn:
    def session() -> None:
        adopt_orphans()
        _serve(accepted.detach())

    while True:
        accepted, _ = listener.accept()
        with accepted:
            _fork(session, closing=listener)


def _fork(work: Callable[[], None], closing: socket.socket) -> int:
    if pid := os.fork():
        return pid
    try:
        closing.close()
        work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _serve(descriptor: int) -> NoReturn:
    link = ProbeLink(socket.socket(fileno=descriptor))
    link.socket.set_inheritable(False)
    # A case may have set a default timeout for new sockets.
    link.socket.setblocking(True)
    channel.attach(link)
    path = channel.stack_dump(Path(tempfile.gettempdir()), os.getpid())
    with path.open("w") as dump, contextlib.suppress(EOFError, ConnectionError):
        faulthandler.enable(dump, all_threads=False)
        faulthandler.register(signal.SIGUSR1, dump, all_threads=False)
        channel.send(reply=os.getpid())
        while True:
            channel.send(reply=_answer(link, **link.receive()))
    os._exit(0)


def _answer(link: ProbeLink, request: str, **arguments: Any) -> Any:
    if request == "child":
        return _start_child(link, **arguments)
    if request == "warm_root":
        _become_warm_root(**arguments)
    if request == "exit":
        # The interpreter's own way out, with its exit handlers and destructors.
        gc.unfreeze()
        sys.exit()
    if request == "reap":
        return os.waitstatus_to_exitcode(os.waitpid(arguments["pid"], 0)[1])
    return steps.perform(request, arguments)


def _become_warm_root(
    python: str, scratch: str, flows: list[list[str]], descriptors: list[int]
) -> None:
    channel.attach(None)
    # Nobody reads this process's log.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    overlay.enter(python)
    _warm_root(socket.socket(fileno=descriptors[0]), flows)


def _start_child(link: ProbeLink, spawn: bool, descriptors: list[int]) -> int:
    control, log = descriptors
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
        _serve(control)

    pid = _fork(child, closing=link.socket)
    os.close(control)
    os.close(log)
    return pid
