"""An exported graph with eager's values."""

from functools import cached_property
from typing import Literal

from msgspec import Struct


class Value(Struct, frozen=True):
    """What eager had at a node in one call."""

    file: str = ""
    shape: list[int] = []
    # Source for this very value, and for a random one like it of any `{shape}`.
    literal: str = ""
    similar: str = ""


class Dim(Struct, frozen=True):
    """A dynamic size of a node, as source."""

    index: int
    code: str
    definition: str


class Node(Struct, frozen=True, kw_only=True):
    """An input, a weight or a step of the graph."""

    name: str
    # An item is one result of an operator; a scalar is no tensor; an opaque node has no source.
    kind: Literal["input", "parameter", "buffer", "operator", "item", "scalar", "opaque"]
    code: str = ""
    operator: str = ""
    uses: list[str] = []
    mutates: bool = False
    # One for each call.
    values: list[Value] = []
    dims: list[Dim] = []
    # A weight's path in the model, with underscores for dots.
    attribute: str = ""


class Graph(Struct, frozen=True, kw_only=True, dict=True):
    """An exported graph in order, with the case's settings. The probe's `recording` writes it."""

    nodes: list[Node]
    outputs: list[str]
    output_paths: list[str] = []
    calls: int = 1
    switches: list[str] = []
    strict: bool = False
    options: str = "{}"
    tolerance: tuple[float, float] | None = None

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def operators(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes if node.kind == "operator")

    @cached_property
    def items(self) -> dict[str, list[str]]:
        """Operator -> its results, for those that have several."""
        found: dict[str, list[str]] = {}
        for node in self.nodes:
            if node.kind == "item":
                found.setdefault(node.uses[0], []).append(node.name)
        return found

    def behind(self, name: str) -> list[str]:
        """The operators that `name` depends on, nearest first, starting with itself."""
        found, seen = [name], {name}
        for current in found:
            found += (new := [used for used in self.by_name[current].uses if used not in seen])
            seen.update(new)
        return [name for name in found if self.by_name[name].kind == "operator"]
