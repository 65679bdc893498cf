"""What a probe process tells the host while it works, so that a crash loses none of it."""

from __future__ import annotations

import json
import math
import os
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_LENGTH_BYTES = 8
_MOST_DESCRIPTORS = 2


class ProbeLink:
    """One end of a connection between the host and a probe process.

    The two are different Pythons, so a message is nothing but its length and its JSON, with any
    descriptors passed by the kernel. The socket's own timeout bounds each wait.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        body = json.dumps(message, default=repr).encode()
        data = len(body).to_bytes(_LENGTH_BYTES, "big") + body
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def receive(self) -> dict[str, Any]:
        """The next message, with the key `descriptors` if some came. EOFError at the end."""
        descriptors: list[int] = []
        length = int.from_bytes(self._read(_LENGTH_BYTES, descriptors), "big")
        message: dict[str, Any] = json.loads(self._read(length, descriptors))
        return message | {"descriptors": descriptors} if descriptors else message

    def _read(self, count: int, descriptors: list[int]) -> bytearray:
        data = bytearray()
        while len(data) < count:
            most = min(count - len(data), 1 << 20)
            chunk, passed, _, _ = socket.recv_fds(self.socket, most, _MOST_DESCRIPTORS)
            if not chunk:
                raise EOFError
            data += chunk
            descriptors += passed
        return data


_link: ProbeLink | None = None
_owner = 0
_deadline = math.inf
_lock = threading.RLock()


def attach(link: ProbeLink | None) -> None:
    global _link, _owner
    _link, _owner = link, os.getpid()


def end_within(seconds: float) -> None:
    global _deadline
    _deadline = time.monotonic() + seconds


def seconds_left() -> float:
    """Until the host stops this process."""
    return max(_deadline - time.monotonic(), 0)


def send(**message: Any) -> None:
    # A process that the case forked inherits the connection, and must stay off it.
    if _link is not None and os.getpid() == _owner:
        with _lock:
            _link.send(message)


def enter(stage: str) -> None:
    send(stage=stage)


def tell(**facts: Any) -> None:
    """Set fields of the outcome, its failure or its metrics. A later value replaces an earlier."""
    send(facts=facts)


def note(text: str) -> None:
    send(note=text)


def stack_dump(scratch: Path, pid: int) -> Path:
    """Where a process writes its Python stack on a fatal signal, or on SIGUSR1."""
    return scratch / f"stack-{pid}"
