"""What passes between the controller and its workers."""

from pathlib import Path
from typing import Any

from msgspec import Struct


class ProbeAddress(Struct, frozen=True):
    scratch: str

    def socket(self, fresh: bool) -> str:
        return str(Path(self.scratch, "fresh" if fresh else "warm"))


class FlowRef(Struct, frozen=True):
    path: str
    class_name: str


class Step(Struct, frozen=True):
    """A request to the probe; see harness.probe.steps."""

    name: str
    arguments: dict[str, Any] = {}


class Task(Struct, frozen=True, kw_only=True):
    """All that a worker needs to run one cell."""

    probe: ProbeAddress
    # Brings the case into a process. Cells with an equal one can fork from the same import.
    load: Step
    # None if the load is all there is to do, as for a script's own run.
    flow: FlowRef | None = None
    case: str = ""
    layer: str | None = None
    # Names only: the values are looked up by the worker, and are never written down.
    env: tuple[str, ...] = ()
    timeout: float
    # Added to the timeout in a fresh process.
    grace: float = 0
    memory_limit: int
    fresh: bool = False
    # Where to keep the program for later runtimes.
    keep_as: str | None = None


class Fault(Struct, kw_only=True):
    kind: str
    message: str
    traceback: str = ""
    case_fault: bool = False
    machine_fault: bool = False
    # The process did not answer: it crashed, or was killed.
    died: bool = False


class Report(Struct, kw_only=True):
    """What the steps of a cell gave, raw."""

    stage: str = "setup"
    value: Any = None
    fault: Fault | None = None
    facts: dict[str, Any] = {}
    seconds: dict[str, float] = {}
    notes: list[str] = []
    read: list[str] = []
    wrote: list[str] = []
    log: str = ""
    fresh: bool = False

    @property
    def inputs(self) -> list[Path]:
        """The files that were read. One that was also written is the case's own state."""
        return [Path(path) for path in set(self.read) - set(self.wrote)]
