"""What the stack tells of a cell, so that a script can repeat it. See harness.probe.repro."""

from msgspec import Struct


class Unwritable(Exception):
    """One way of writing the script does not apply. The message says why."""


class BuilderCall(Struct, frozen=True):
    """The function that builds a case, with its arguments as source."""

    file: str
    name: str
    args: list[str]
    keywords: dict[str, str]


class Recipe(Struct, frozen=True):
    """A flow as source."""

    # An expression for each step that the flow has, and what those need.
    steps: dict[str, str]
    # Stage -> code, from a flow that writes its own; see BaseFlow.repro_text.
    text: dict[str, str]
    environment: dict[str, str]
    imports: list[str]
    functions: list[str]
    globals: list[tuple[str, str]]


class MadeCall(Struct, frozen=True):
    """One of the calls that the cell makes."""

    method: str
    has_kwargs: bool
    # No input is a container.
    is_flat: bool
    # The case wrote it as a `Call` rather than a tuple.
    is_object: bool
    # Source for its args and kwargs, if the harness made it from the example.
    derived: tuple[str | None, str | None] | None
    outputs: list[str]


class OutputCheck(Struct, frozen=True):
    """How a script is to compare the output that was wrong."""

    atol: float = 0.0
    # Where other elements are allowed more than `atol`: a few wrong ones that are not.
    positions: list[int] = []
    in_any_order: bool = False


class ScriptEdit(Struct, frozen=True):
    """What makes a plain script fail by itself, where only the watcher saw it go wrong."""

    # Functions to add, and the one of them to put around the calls that end at these places.
    functions: list[str] = []
    wrapper: str = ""
    call_ends: list[tuple[int, int]] = []
    # The first line of a handler that should let its error through.
    raise_at: int | None = None


class Facts(Struct, frozen=True, kw_only=True):
    """All that the probe told of a case and its flow."""

    builder: BuilderCall | None = None
    recipe: Recipe | None = None
    refusal: str = "the case fails before its flow starts"
    made_calls: list[MadeCall] = []
    last_call: int | None = None
    comparison: OutputCheck = OutputCheck()
    # Where the wrong value is an intermediate one: the nodes that were made outputs.
    taps: list[str] = []
    strict: bool = False
    dynamic: bool = False
    # `forward` takes `*args` or `**kwargs`.
    is_variadic: bool = False
    # The methods other than `forward` that have dynamic shapes.
    dynamic_methods: list[str] = []
    has_context: bool = False
    switches: list[str] = []
    has_buffers: bool = False
    # Its mode was fixed by an earlier export.
    is_traced: bool = False
    has_attention: bool = False
    mutated_buffers: list[str] = []
    # The methods that return one value rather than a container.
    single_valued: list[str] = []
    quantized_kernels: bool = False
    # Method -> the positions of the inputs that it writes to.
    mutated: dict[str, list[int]] = {}
