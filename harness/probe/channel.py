"""What a probe process tells the host while it works, so that a crash loses none of it."""

from __future__ import annotations

import json
import os
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_connection: Connection[Any, Any] | None = None
_owner = 0
_lock = threading.RLock()


def attach(connection: Connection[Any, Any]) -> None:
    global _connection, _owner
    _connection, _owner = connection, os.getpid()


def send(**message: Any) -> None:
    # A process that the case forked inherits the connection, and must stay off it.
    if _connection is not None and os.getpid() == _owner:
        with _lock:
            _connection.send_bytes(json.dumps(message, default=repr).encode())


def enter(stage: str) -> None:
    send(stage=stage)


def tell(**facts: Any) -> None:
    """Set fields of the outcome or of its metrics. A later value replaces an earlier one."""
    send(facts=facts)


def note(text: str) -> None:
    send(note=text)


def stack_dump(scratch: Path, pid: int) -> Path:
    """Where a process writes its Python stack on a fatal signal, or on SIGUSR1."""
    return scratch / f"stack-{pid}"
