"""What the watcher keeps: the programs that a script made, and the calls that it made on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import values
from harness.probe.scripts.references import Reference


class Unjudgeable(Exception):
    """The message says why a call cannot be compared with eager."""


class CallSite(NamedTuple):
    """A call in the script's own code, and how often it has led to a watched one."""

    code: CodeType
    instruction: int
    line: int
    visit: int

    def __str__(self) -> str:
        return f"{Path(self.code.co_filename).name}:{self.line}"


@dataclass(eq=False)
class Artifact:
    """Something that can be loaded or called, and what each of its methods was made from."""

    # As in "a call on the ONNX program".
    noun: str
    references: dict[str, Reference] = field(default_factory=dict)
    # The package that is blamed for a wrong result.
    owner: str = "torch"
    # Why a method has no reference.
    untied: str = "it was not made from an export that the script did"
    # Whether it returns a list of leaves rather than eager's containers.
    is_flat: bool = False
    can_write_inputs: bool = True
    precision: torch.dtype | None = None
    # Method -> the positions of the inputs that it returns ahead of its outputs.
    returned_inputs: dict[str, list[int]] = field(default_factory=dict)

    def reference(self, method: str) -> Reference:
        if method not in self.references:
            raise Unjudgeable(self.untied)
        return self.references[method]

    def unflatten(self, method: str, inputs: list[Any]) -> Call:
        """Flat inputs, laid out like the example's. Some runtimes take only the tensors."""
        example = self.reference(method).example or Call()
        leaves, layout = pytree.tree_flatten((example.args, dict(example.kwargs)))
        if len(inputs) != len(leaves):
            if len(inputs) != len(values.tensors_in(leaves)):
                raise Unjudgeable("its inputs are not those of the example")
            given = iter(inputs)
            inputs = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        args, kwargs = pytree.tree_unflatten(inputs, layout)
        return Call(args, kwargs, method)


@dataclass(eq=False)
class Invocation:
    """A copy of one call and of what came of it."""

    call: Call
    result: Any
    inputs_after: list[Any]
    site: CallSite | None
    # The state of torch's generator before the call, if the call drew from it.
    drew_from: torch.Tensor | None

    def repeats(self, other: Invocation) -> bool:
        results = (pytree.tree_leaves((one.result, one.inputs_after)) for one in (self, other))
        return same_call(self.call, other.call) and same_leaves(*results)


@dataclass(eq=False)
class Session:
    """The calls on one loaded copy of an artifact, through which its state is carried."""

    artifact: Artifact
    invocations: list[Invocation] = field(default_factory=list)


def same_call(one: Call, other: Call) -> bool:
    return one.method == other.method and same_leaves(*map(values.inputs_of, (one, other)))


def same_leaves(ones: list[Any], others: list[Any]) -> bool:
    return len(ones) == len(others) and all(map(_same, ones, others))


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor):
        return values.same_tensor(one, other)
    return one is other or (type(one) is type(other) in (int, float, str) and one == other)


def as_torch(value: Any) -> Any:
    """A tensor in place of a NumPy array, or of what a runtime has instead of one."""
    if isinstance(value, torch.Tensor) or not hasattr(value, "__array__"):
        return value
    return torch.from_numpy(value.__array__().copy())
