"""The host's handle on one process of a probe, with the limits that it is held to."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import psutil

from harness.probe.channel import ProbeLink, stack_dump
from harness.runner.client.messages import Fault, Step, Transcript
from harness.runner.client.server import socket_path

LOG_LIMIT = 128 * 1024
# Seconds between looks at a busy process, and how many looks pass between sums over its children.
_TICK = 0.05
_TICKS_PER_SUM = 10
# Seconds for an answer that no case's code has a part in.
_PATIENCE = 120
_SECONDS_TO_DIE = 5
# Sent by the kernel, an operator or a CI runner, rather than by the code under test.
_FROM_OUTSIDE = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ}


class ProbeLost(Exception):
    """A process that runs no case code stopped answering."""


class Process:
    """A process of the probe, which does steps and starts children on request."""

    def __init__(
        self,
        connection: socket.socket,
        scratch: str,
        patience: float,
        parent: "Process | None" = None,
        log: int | None = None,
    ) -> None:
        self._link = ProbeLink(connection)
        self._scratch = scratch
        self._parent = parent
        self._log = log
        self.alive = True
        self.forkable = True
        connection.settimeout(patience)
        self.pid: int = self._reply()
        connection.settimeout(_PATIENCE)

    @classmethod
    def session(cls, scratch: str, fresh: bool, patience: float) -> "Process":
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(patience)
        try:
            client.connect(socket_path(scratch, fresh))
        except OSError as error:
            client.close()
            raise ProbeLost(error) from error
        return cls(client, scratch, patience)

    def child(self, spawn: bool) -> "Process":
        ours, theirs = socket.socketpair()
        log, their_log = os.pipe()
        os.set_blocking(log, False)
        try:
            self._send({"request": "child", "spawn": spawn}, [theirs.fileno(), their_log])
            self._reply()
        finally:
            theirs.close()
            os.close(their_log)
        return Process(ours, self._scratch, _PATIENCE, self, log)

    def perform(
        self, step: Step, transcript: Transcript, timeout: float, memory_limit: int
    ) -> None:
        """Have the process do `step`, and add all that comes of it to `transcript`."""
        watch = _Watch(self, transcript, timeout, memory_limit)
        self._send({"request": step.name, "seconds_left": watch.seconds_left, **step.arguments})
        try:
            reply = watch.until_reply()
        except _Stopped as stopped:
            # An interpreter closes its connection early in its exit, which may then take long.
            patience = timeout if step.name == "exit" else _SECONDS_TO_DIE
            transcript.fault = self._post_mortem(stopped.fault, patience)
        else:
            self.forkable = reply["forkable"]
            transcript.value = reply.get("value")
            transcript.fault = msgspec.convert(reply.get("failure"), Fault | None)
        finally:
            watch.finish()

    def serve(self, listener: socket.socket, **arguments: Any) -> None:
        """Have the process become a warm root. It answers nothing more here."""
        self._send({"request": "warm_root", **arguments}, [listener.fileno()])

    def end(self) -> int:
        """Kill the process and its group, and give its exit code as subprocess would."""
        if not self.alive:
            return 0
        self.alive = False
        self._link.socket.close()
        stack_dump(Path(self._scratch), self.pid).unlink(missing_ok=True)
        if self._parent is None:
            return 0
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._parent._send({"request": "reap", "pid": self.pid})
        return int(self._parent._reply())

    def __del__(self) -> None:
        self._link.socket.close()
        if self._log is not None:
            os.close(self._log)

    def _post_mortem(self, limit: Fault | None, patience: float) -> Fault:
        if limit:
            # Have it say where it is.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGUSR1)
        self._await_exit(0.1 if limit else patience)
        dump = stack_dump(Path(self._scratch), self.pid)
        stack = dump.read_text(errors="replace") if dump.exists() else ""
        code = self.end()
        return msgspec.structs.replace(limit or _fault_for(code), traceback=stack, died=True)

    def _await_exit(self, seconds: float) -> None:
        # Its connection closes a moment before it has an exit code.
        deadline = time.monotonic() + seconds
        while not _has_ended(self.pid) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _send(self, request: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        try:
            self._link.send(request, descriptors)
        except OSError as error:
            raise ProbeLost(error) from error

    def _reply(self) -> Any:
        deadline = time.monotonic() + _PATIENCE
        try:
            # A thread that a case left running may still be sending.
            while "reply" not in (message := self._link.receive()):
                if time.monotonic() > deadline:
                    raise TimeoutError
        except TimeoutError:
            raise ProbeLost("it did not answer") from None
        except (EOFError, OSError) as error:
            raise ProbeLost("it ended") from error
        return message["reply"]


class _Stopped(Exception):
    def __init__(self, fault: Fault | None = None) -> None:
        self.fault = fault


class _Watch:
    """Follows one step: its messages, its output, its time and its memory."""

    def __init__(
        self, process: Process, transcript: Transcript, timeout: float, memory_limit: int
    ) -> None:
        self._process, self._transcript = process, transcript
        self._memory_limit = memory_limit
        self._timeout = timeout
        self._entered = self._looked = time.monotonic()
        spent = sum(seconds for stage, seconds in transcript.seconds.items() if stage != "setup")
        self.seconds_left = timeout - spent
        self._deadline = self._entered + self.seconds_left
        self._looks = 0
        self._output = b""
        assert process._log is not None
        self._log, self._socket = process._log, process._link.socket
        self._sources = select.poll()
        for source in (self._socket, self._log):
            self._sources.register(source, select.POLLIN)

    def until_reply(self) -> Any:
        while True:
            ready = dict(self._sources.poll(_TICK * 1000))
            if self._log in ready:
                self._read_log()
            if self._socket.fileno() in ready:
                try:
                    message = self._process._link.receive()
                except (EOFError, OSError):
                    raise _Stopped from None
                if "reply" in message:
                    return message["reply"]
                self._record(message)
            if time.monotonic() - self._looked >= _TICK:
                self._look()

    def finish(self) -> None:
        # Bounded, since a child that is still alive could write for ever.
        for _ in range(32):
            if not self._read_log():
                break
        self._enter(self._transcript.stage)
        log = self._transcript.log + self._output.decode(errors="replace")
        self._transcript.log = log[-LOG_LIMIT:]

    def _record(self, message: dict[str, Any]) -> None:
        transcript = self._transcript
        if "stage" in message:
            self._enter(message["stage"])
        transcript.facts.update(message.get("facts", {}))
        for key, items in (
            ("note", transcript.notes),
            ("read", transcript.read),
            ("wrote", transcript.wrote),
        ):
            if key in message:
                items.append(message[key])

    def _enter(self, stage: str) -> None:
        now, transcript = time.monotonic(), self._transcript
        transcript.seconds[transcript.stage] = (
            transcript.seconds.get(transcript.stage, 0) + now - self._entered
        )
        transcript.stage, self._entered = stage, now

    def _read_log(self) -> bool:
        try:
            chunk = os.read(self._log, 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            with contextlib.suppress(KeyError):
                self._sources.unregister(self._log)
        self._output = (self._output + chunk)[-LOG_LIMIT:]
        return bool(chunk)

    def _look(self) -> None:
        self._looked = time.monotonic()
        self._looks += 1
        # A child of the case can hold the connection open after the process has gone.
        if _has_ended(self._process.pid) and self._socket.fileno() not in dict(
            self._sources.poll(0)
        ):
            raise _Stopped
        if self._looked > self._deadline:
            raise _Stopped(Fault(kind="Timeout", message=f"not finished after {self._timeout:g} s"))
        if _memory(self._process.pid, self._looks % _TICKS_PER_SUM == 0) > self._memory_limit:
            message = f"used more than {self._memory_limit / 1e9:.3g} GB of memory"
            raise _Stopped(Fault(kind="MemoryLimit", message=message))


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _memory(pid: int, with_children: bool) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        total = process.memory_info().rss
        for child in process.children(recursive=True) if with_children else ():
            # Its own pages only: a fork shares most of its parent's.
            total += child.memory_full_info().uss
    return total


def _fault_for(code: int) -> Fault:
    if code >= 0:
        return Fault(kind="Exit", message=f"the process exited with status {code}")
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"SIG{-code}"
    message = f"the process was ended by {name} ({signal.strsignal(-code)})"
    return Fault(kind=name, message=message, machine_fault=-code in _FROM_OUTSIDE)
