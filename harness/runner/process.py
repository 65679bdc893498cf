"""The host's handle on one process of a probe, with the limits that it is held to."""

import contextlib
import json
import os
import signal
import socket
import time
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import msgspec
import psutil

from harness.probe.channel import stack_dump
from harness.runner.tasks import Fault, ProbeAddress, Report, Step

LOG_LIMIT = 16 * 1024
# Seconds between looks at a busy process, and how many looks pass between sums over its children.
_TICK = 0.05
_TICKS_PER_SUM = 10
# Sent by the kernel, an operator or a CI runner, rather than by the code under test.
_FROM_OUTSIDE = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ}


class ProbeLost(Exception):
    """A process that runs no case code stopped answering."""


class Process:
    def __init__(
        self,
        connection: "Connection[Any, Any]",
        address: ProbeAddress,
        patience: float,
        parent: "Process | None" = None,
        log: int | None = None,
    ) -> None:
        self._connection = connection
        self._address = address
        self._parent = parent
        self._log = log
        self.alive = True
        self.forkable = True
        self.pid: int = self._reply(patience)

    @classmethod
    def session(cls, address: ProbeAddress, fresh: bool, patience: float) -> "Process":
        with socket.socket(socket.AF_UNIX) as client:
            try:
                client.connect(address.socket(fresh))
            except OSError as error:
                raise ProbeLost(error) from error
            return cls(Connection(client.detach()), address, patience)

    def child(self, spawn: bool) -> "Process":
        ours, theirs = socket.socketpair()
        log, their_log = os.pipe()
        os.set_blocking(log, False)
        try:
            self._send(request="child", spawn=spawn)
            for descriptor in (theirs.fileno(), their_log):
                send_handle(self._connection, descriptor, self.pid)
            self._reply()
        except OSError as error:
            raise ProbeLost(error) from error
        finally:
            theirs.close()
            os.close(their_log)
        return Process(Connection(ours.detach()), self._address, 60, self, log)

    def perform(self, step: Step, report: Report, timeout: float, memory_limit: int) -> None:
        """Have the process do `step`, and add all that comes of it to `report`."""
        self._send(request=step.name, **step.arguments)
        watch = _Watch(self, report, timeout, memory_limit)
        try:
            reply = watch.until_reply()
        except _Stopped as stopped:
            report.fault = self._post_mortem(stopped.fault)
        else:
            self.forkable = reply["forkable"]
            report.value = reply.get("value")
            report.fault = msgspec.convert(reply.get("failure"), Fault | None)
        finally:
            watch.finish()

    def end(self) -> int:
        """Kill the process and its group, and give its exit code as subprocess would."""
        if not self.alive:
            return 0
        self.alive = False
        self._connection.close()
        stack_dump(Path(self._address.scratch), self.pid).unlink(missing_ok=True)
        if self._parent is None:
            return 0
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._parent._send(request="reap", pid=self.pid)
        return int(self._parent._reply())

    def __del__(self) -> None:
        if self._log is not None:
            os.close(self._log)

    def _post_mortem(self, limit: Fault | None) -> Fault:
        if limit:
            # Have it say where it is.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGUSR1)
        self._await_exit(0.1 if limit else 5)
        dump = stack_dump(Path(self._address.scratch), self.pid)
        stack = dump.read_text(errors="replace") if dump.exists() else ""
        code = self.end()
        return msgspec.structs.replace(limit or _fault_for(code), traceback=stack, died=True)

    def _await_exit(self, seconds: float) -> None:
        # Its connection closes a moment before it has an exit code.
        deadline = time.monotonic() + seconds
        while not _has_ended(self.pid) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _send(self, **request: Any) -> None:
        try:
            self._connection.send_bytes(json.dumps(request).encode())
        except OSError as error:
            raise ProbeLost(error) from error

    def _reply(self, patience: float = 120) -> Any:
        try:
            while self._connection.poll(patience):
                if "reply" in (message := json.loads(self._connection.recv_bytes())):
                    return message["reply"]
        except (EOFError, OSError) as error:
            raise ProbeLost("it ended") from error
        raise ProbeLost(f"no answer in {patience:g} s")


class _Stopped(Exception):
    def __init__(self, fault: Fault | None = None) -> None:
        self.fault = fault


class _Watch:
    """Follows one step: its messages, its output, its time and its memory."""

    def __init__(self, process: Process, report: Report, timeout: float, memory_limit: int) -> None:
        self._process, self._report = process, report
        self._memory_limit = memory_limit
        self._timeout = timeout
        self._entered = self._looked = time.monotonic()
        spent = sum(seconds for stage, seconds in report.seconds.items() if stage != "setup")
        self._deadline = self._entered + timeout - spent
        self._looks = 0
        self._output = b""
        self._sources: list[Any] = [process._connection, process._log]

    def until_reply(self) -> Any:
        while True:
            ready = wait(self._sources, _TICK)
            if self._process._log in ready:
                self._read_log()
            if self._process._connection in ready:
                try:
                    message = json.loads(self._process._connection.recv_bytes())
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
        self._enter(self._report.stage)
        log = self._report.log + self._output.decode(errors="replace")
        self._report.log = log[-LOG_LIMIT:]

    def _record(self, message: dict[str, Any]) -> None:
        report = self._report
        if "stage" in message:
            self._enter(message["stage"])
        report.facts.update(message.get("facts", {}))
        for key, items in (("note", report.notes), ("read", report.read), ("wrote", report.wrote)):
            if key in message:
                items.append(message[key])

    def _enter(self, stage: str) -> None:
        now, report = time.monotonic(), self._report
        report.seconds[report.stage] = report.seconds.get(report.stage, 0) + now - self._entered
        report.stage, self._entered = stage, now

    def _read_log(self) -> bool:
        assert self._process._log is not None
        try:
            chunk = os.read(self._process._log, 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            self._sources = [self._process._connection]
        self._output = (self._output + chunk)[-LOG_LIMIT:]
        return bool(chunk)

    def _look(self) -> None:
        self._looked = time.monotonic()
        self._looks += 1
        # A child of the case can hold the connection open after the process has gone.
        if _has_ended(self._process.pid) and not self._process._connection.poll():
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
