"""The records that every part of the host shares. All are immutable."""

from datetime import date, datetime
from enum import StrEnum

from msgspec import Struct

THE_INPUTS = "the case's inputs"


class Status(StrEnum):
    PASSED = "passed"
    LOWERED = "lowered"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"
    ERROR = "error"

    @property
    def is_success(self) -> bool:
        return self in (Status.PASSED, Status.LOWERED)

    @property
    def is_failure(self) -> bool:
        """A verdict against the stack. `error` is not one: it blames the case or the machine."""
        return self in (Status.FAILED, Status.CRASHED, Status.TIMEOUT)


class Stage(StrEnum):
    """In the order in which a cell reaches them."""

    SETUP = "setup"
    BUILD = "build"
    EAGER = "eager"
    QUANTIZE = "quantize"
    EXPORT = "export"
    COMPILE = "compile"
    LOWER = "lower"
    SERIALIZE = "serialize"
    LOAD = "load"
    RUN = "run"
    COMPARE = "compare"


class Lane(StrEnum):
    """Stacks that follow one another in time."""

    RELEASE = "release"
    CANARY = "canary"
    NIGHTLY = "nightly"
    NIGHTLY_EXECUTORCH = "nightly-executorch"


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class Stack(Record, frozen=True, kw_only=True):
    """A pin, resolved for one platform."""

    # Digest of the lock, the Python version and the platform. One name can have several keys.
    key: str
    # Always valid as `--stack`, except for `--python`, where it is the interpreter's path.
    name: str
    # None for mixes, release candidates, wheels and `--python`: they have no neighbours.
    lane: Lane | None = None
    # Sorts the stacks of one lane, oldest first.
    order: tuple[int, ...] = ()
    # When its newest build under test was published.
    day: date
    platform: str  # such as linux-x86_64 or macos-arm64
    python: str
    versions: dict[str, str]
    # Package -> the git hash stamped in its wheel, and the main-branch commit behind that.
    git_hashes: dict[str, str] = {}
    main_commits: dict[str, str] = {}
    # Equal for nightlies that differ in their version stamps alone.
    content_key: str | None = None


class WrongOutput(Record, frozen=True, kw_only=True):
    """One output of one call that differs from eager's."""

    call: int  # from 1
    output: str
    # Such as `wrong values` or `misplaced NaN`.
    problem: str
    max_error: float | None = None


class Failure(Record, frozen=True, kw_only=True):
    """The raw facts of what went wrong. Fingerprints and explanations are derived from them."""

    # The root exception's class name; a signal such as SIGSEGV; or one of Exit (the process
    # ended by itself), Timeout, MemoryLimit and Mismatch (a wrong result).
    kind: str
    message: str
    # Python's own text for the whole chain. Paths inside a stack start with `site-packages/`,
    # and paths inside the project are relative to it.
    traceback: str = ""
    # The end of what the process printed during the cell.
    log: str = ""
    # When the probe knows it, without overload: `aten.gelu`. For a wrong result, the operators
    # behind the output, joined by `+`, if there are at most three.
    operator: str = ""
    # The innermost line of the case's own code, as `path:line: source`.
    user_line: str = ""
    # For a wrong result: all that is wrong, and the first operator whose result diverges.
    wrong_outputs: tuple[WrongOutput, ...] = ()
    diverges_at: str = ""
    # The package that the flow tests. It is blamed where no traceback names another.
    flow_owner: str = ""
    # That package's GitHub repository, and what usually helps, where the flow knows them.
    tracker: str = ""
    remedy: str = ""
    # The exception came from a hook of a team's own flow.
    in_own_flow: bool = False


class Metrics(Record, frozen=True, kw_only=True):
    """What was counted and measured of one run of a cell."""

    # Wall time by stage name. Stages that flows share count in full for each.
    seconds: dict[str, float] = {}
    peak_memory: int | None = None  # bytes, like the next two
    pte_size: int | None = None
    planned_memory: int | None = None
    # Operator -> how many nodes.
    delegated: dict[str, int] = {}
    undelegated: dict[str, int] = {}
    partitions: int | None = None
    # Over all compared floats that are finite on both sides. An exact match has no SQNR.
    max_error: float | None = None
    sqnr: float | None = None
    # Quantized flows only: against the float model, where `sqnr` is against the quantized one.
    float_sqnr: float | None = None
    # How many calls were compared.
    calls: int | None = None
    # The version of the comparison's rules that judged them.
    rules: int = 0
    # Of the loaded program alone, where the cell was measured. Memory is in bytes.
    latency_ms: float | None = None
    latency_spread_ms: float | None = None
    load_ms: float | None = None
    runtime_memory: int | None = None
    # A stack's key -> the latency and memory of its program, measured in turn with this one.
    beside: dict[str, tuple[float, int]] = {}
    # The costs that the flow itself measures, by name.
    of_flow: dict[str, float] = {}

    @property
    def total_seconds(self) -> float:
        return sum(self.seconds.values())

    @property
    def kept_signal(self) -> str:
        """What quantization left, such as `SQNR 27 dB`. Empty for a float model."""
        return "" if self.float_sqnr is None else f"SQNR {self.float_sqnr:.0f} dB"


MEASURED = ("latency_ms", "latency_spread_ms", "load_ms", "runtime_memory", "beside")


class CaseInfo(Record, frozen=True, kw_only=True):
    """What a case was when it ran."""

    # The file, relative to the project where it is inside it.
    path: str
    source: str = ""
    tags: tuple[str, ...] = ()
    issue: str = ""
    # Digest of the case's code (not its comments), requirements, variables and own flow.
    revision: str
    # Local modules imported and files read: path relative to the case file -> digest.
    files: dict[str, str] = {}

    def same_series(self, other: "CaseInfo") -> bool:
        """Whether the case is unedited. A run that failed early read fewer files."""
        return self.revision == other.revision and all(
            other.files.get(path, digest) == digest for path, digest in self.files.items()
        )


class Outcome(Record, frozen=True, kw_only=True):
    """What one run of a cell gave."""

    id: str  # 32 random hex digits
    created: datetime  # in UTC
    case: str
    flow: str
    stack: Stack
    info: CaseInfo
    status: Status
    # Where it failed, or the last stage that it finished.
    stage: Stage
    # Present unless the status is passed, lowered or skipped.
    failure: Failure | None = None
    metrics: Metrics = Metrics()
    # Why it was skipped or only lowered, and what the comparison left out.
    notes: tuple[str, ...] = ()
    # The comparison could not have failed, or not for some part of the model. A note says why.
    vacuous: bool = False
    # Versions of what the case's and the flow's requirements added to the stack.
    extra_versions: dict[str, str] = {}
    seed: int = 0
    inputs_digest: str = ""
    weights_digest: str = ""
    # Digest of all that went in, apart from the stack and `info.files`. None if the outcome
    # must never stand in for a run: timeouts, memory kills, the machine's faults, scripts.
    reuse_key: str | None = None
    # It ran in a process of its own rather than in a fork, so it can confirm a change.
    fresh: bool = False
    # The stack with equal contents that this outcome was copied from; such a copy is never fresh.
    reused_from: str | None = None
    # What brought its change since the lane's previous stack, where a control run showed that it
    # may not be the stack: THE_INPUTS, or packages among the case's own requirements.
    brought_by: str = ""

    @property
    def cell(self) -> tuple[str, str]:
        return self.case, self.flow

    def same_series(self, other: "Outcome") -> bool:
        """Whether a difference can be the stacks' doing, and not the case's or the comparison's."""
        both_ran = {self.stage, other.stage} <= {Stage.RUN, Stage.COMPARE}
        rejudged = both_ran and self.metrics.rules != other.metrics.rules
        if rejudged and (self.failure or other.failure):
            return False
        return self.info.same_series(other.info)

    @property
    def state(self) -> str:
        """In words, such as `passed` or `failed at lower`."""
        return f"{self.status} at {self.stage}" if self.failure else str(self.status)


class Run(Record, frozen=True, kw_only=True):
    """A run's intent on one stack, stored before its cells so that missing work shows."""

    id: str
    created: datetime
    stack: Stack
    # This shard, from 1, and how many there are.
    shard: tuple[int, int] = (1, 1)
    # The cells selected for this shard, known or not.
    cells: int = 0
    # The stack could not be imported, so no cell ran.
    broken: Failure | None = None
    # The shards together select every case of the project, in these flows or else in all.
    every_case: bool = False
    flows: tuple[str, ...] = ()


class PlannedJob(Record, frozen=True, kw_only=True):
    """A job that a night was meant to run. It is stored even if the job never started."""

    id: str
    # When the night was planned.
    created: datetime
    # As far as its name tells: the real one may never have been locked for this platform.
    stack: Stack
    shard: tuple[int, int] = (1, 1)
    # The job left no results.
    lost: bool = False
    # Why the stack could not be pinned. If not even its name was found, `stack` has the lane's.
    unpinned: str = ""
