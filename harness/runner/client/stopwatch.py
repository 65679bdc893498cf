"""Times saved programs in turn, each in its own stack, so that a noisy machine slows all alike."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from harness.runner.client.messages import Step, Transcript
from harness.runner.client.process import Process
from harness.runner.client.server import CAN_FORK

_PATIENCE = 600
# Where its memory happens to lie can speed a process up, so each program is loaded several times.
_LOADS = 3
# For each load: how many turns, how long each is at least, and when to make do with the fewest.
_FEWEST_TURNS, _MOST_TURNS, _TURN_SECONDS, _ENOUGH_MS = 3, 15, 0.02, 1500


class NotMeasured(Exception):
    """The message says why."""


class Timing(NamedTuple):
    """What was measured of one program."""

    # Milliseconds for the case's calls, at each turn.
    turns: list[float]
    load_ms: float
    runtime_memory: int


@contextmanager
def runtime_process(probe: str) -> Iterator[Process]:
    """A new interpreter with the runtime imported, and nothing else."""
    with ExitStack() as held:
        session = Process.session(probe, True, _PATIENCE)
        held.callback(session.end)
        process = session.child(spawn=True)
        held.callback(process.end)
        _ask(process, "import_runtime")
        yield process


def in_turn(programs: Sequence[tuple[Process, Path]]) -> list[Timing]:
    """Each program comes with the `runtime_process` of its stack. Only one runs at a time."""
    turns: list[list[float]] = [[] for _ in programs]
    loads: list[list[dict[str, float]]] = [[] for _ in programs]
    for _ in range(_LOADS):
        with ExitStack() as held:
            children = [parent.child(spawn=not CAN_FORK) for parent, _ in programs]
            for child, (_, file), own in zip(children, programs, loads, strict=True):
                held.callback(child.end)
                own.append(_ask(child, "load", program=str(file)))
            for number in range(_MOST_TURNS):
                if number >= _FEWEST_TURNS and sum(turns[0][-number:]) > _ENOUGH_MS:
                    break
                # In both orders, since each program finds the caches as the other left them.
                for child, times in list(zip(children, turns, strict=True))[:: (-1) ** number]:
                    times.append(_ask(child, "time_calls", seconds=_TURN_SECONDS))
    return [
        Timing(
            times,
            statistics.median(load["load_ms"] for load in own),
            int(statistics.median(load["runtime_memory"] for load in own)),
        )
        for times, own in zip(turns, loads, strict=True)
    ]


def _ask(process: Process, action: str, **arguments: Any) -> Any:
    found = Transcript()
    process.perform(Step("measure", {"action": action, **arguments}), found, _PATIENCE, sys.maxsize)
    if found.fault:
        raise NotMeasured(f"{found.fault.kind}: {found.fault.message}".partition("\n")[0])
    return found.value
