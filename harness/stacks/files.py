"""Writing and locking files that several processes share."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.errors import UsageError

_T = TypeVar("_T")


def read_json(path: Path, kind: type[_T], newest_format: int) -> _T:
    """A file with a `format` number, refused if a later harness wrote it."""
    try:
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict)
        if msgspec.convert(document.get("format"), int) > newest_format:
            raise UsageError(f"{path} was written by a newer harness; upgrade to read it")
        return msgspec.convert(document, kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is damaged ({error}); restore or delete it") from error


def timestamp() -> str:
    """A file name that sorts by time, and that two machines will not both choose."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Hold a lock that ends with its holders, however they die. Yields its descriptor.

    A child that inherits the descriptor keeps the lock after a kill of this process.
    Without `wait`, raises BlockingIOError if the lock is taken.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(file, mode if wait else mode | fcntl.LOCK_NB)
        yield file.fileno()
