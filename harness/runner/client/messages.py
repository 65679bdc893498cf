"""What a worker is asked to do, and what it gives back."""

from typing import Any

from msgspec import Struct

# A flow's file, and the name of its class.
FlowRef = tuple[str, str]


class Step(Struct, frozen=True):
    """A request to the probe; see harness.probe.steps."""

    name: str
    arguments: dict[str, Any] = {}


class Task(Struct, frozen=True, kw_only=True):
    """All that a worker needs to run one cell."""

    # The probe's scratch folder, which holds its sockets.
    probe: str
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
    # Whether a fork may start from steps that it has in common with the task before it.
    shares_steps: bool = True
    # Where to keep the program for later runtimes.
    keep_as: str | None = None
    # Where to leave it, with its inputs, for measuring.
    save_as: str | None = None
    # For a case that has to be built before it is reused: the graph digests that history has.
    known_graphs: list[str] | None = None
    # See harness.probe.steps.build.
    transplant: tuple[str, str] | None = None
    # Takes the place of running the flow.
    instead: Step | None = None


class Fault(Struct, kw_only=True):
    """Why a step did not finish, before any blame is given."""

    kind: str
    message: str
    traceback: str = ""
    case_fault: bool = False
    machine_fault: bool = False
    # The process did not answer: it crashed, or was killed.
    died: bool = False


class Transcript(Struct, kw_only=True):
    """All that the steps of a task gave, raw."""

    stage: str = "setup"
    # What the last step returned.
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
    def missing(self) -> str | None:
        """Why the cell does not apply to its stack, if it does not."""
        return self.value["missing"] if isinstance(self.value, dict) and not self.fault else None
