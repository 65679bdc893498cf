"""Does work that may crash or hang in a fork, so that the cell keeps its own verdict."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from harness.probe import channel

_T = TypeVar("_T")
# Of the time that the cell has left. The rest is for giving its own verdict.
_SHARE = 0.75


class NoResult(Exception):
    """The message says what the fork does instead, such as `crashes`."""


def in_fork(work: Callable[[], _T], most_seconds: float = 24 * 3600) -> _T:
    seconds = min(most_seconds, _SHARE * channel.seconds_left())
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    fork = context.Process(target=_report, args=(work, writer))
    fork.start()
    writer.close()
    try:
        late = NoResult("needs more time than the cell's timeout leaves")
        found: _T | NoResult = reader.recv() if reader.poll(seconds) else late
    except EOFError:
        found = NoResult("crashes")
    finally:
        fork.kill()
        fork.join()
        reader.close()
    if isinstance(found, NoResult):
        raise found
    return found


def _report(work: Callable[[], Any], writer: Any) -> None:
    # The cell's log is about the user's own program.
    faulthandler.disable()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        # A connection's own pickler would share tensors with a process that is about to end.
        writer.send_bytes(pickle.dumps(work()))
    except Exception as error:
        writer.send(NoResult(f"raises {type(error).__name__}"))
