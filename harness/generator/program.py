"""The form of a generated program, and the smaller programs inside one."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from harness.generator.values import DYNAMIC, Variable

Role = Literal["input", "parameter", "buffer", "constant"]

_NAME = re.compile(r"\b(?:self\.w|x|v)\d+\b")
# Bounds grow far beyond the values inside them, so a stand-in for a result keeps nearer to zero.
_STAND_IN_SPAN = 8


@dataclass(frozen=True)
class Leaf:
    """A tensor that no step computes. Its values are drawn evenly from its bounds."""

    value: Variable
    role: Role
    seed: int
    # Values are multiples of this, which makes ties and zeros. 0 for any.
    grid: float = 0
    channels_last: bool = False


@dataclass(frozen=True)
class Statement:
    """The lines of `forward` that compute one value."""

    result: Variable
    code: str
    # The rule's word for what it does, such as `conv2d`.
    operator: str

    @property
    def operands(self) -> list[str]:
        return [name for name in _NAME.findall(self.code) if name != self.result.name]


@dataclass(frozen=True)
class Program:
    """A model with its inputs, in a form that can be cut down and written as a case."""

    name: str
    leaves: tuple[Leaf, ...]
    statements: tuple[Statement, ...]
    outputs: tuple[str, ...]
    # The flow that suits it best.
    flow: str
    strict: bool = False
    # Whether it is called a second time, with other values.
    called_again: bool = False
    # If not, the dynamic size is fixed at the example's.
    dynamic: bool = False

    def part(self, statements: tuple[Statement, ...]) -> "Program":
        """Only these statements. What they took from the others becomes an input."""
        made = [one.result.name for one in statements]
        used = {name for one in statements for name in one.operands}
        others = [one for one in self.statements if one not in statements]
        leaves = [
            *self.leaves,
            *(Leaf(_stand_in(one.result), "input", seed) for seed, one in enumerate(others)),
        ]
        outputs = [name for name in self.outputs if name in made or name in used]
        wanted = {name for one in others for name in one.operands}
        outputs += [n for n in made if n not in outputs and (n in wanted or n not in used)]
        kept = tuple(leaf for leaf in leaves if leaf.value.name in used)
        dynamic = self.dynamic and has_dynamic_size(kept)
        return replace(
            self, leaves=kept, statements=statements, outputs=tuple(outputs), dynamic=dynamic
        )

    def traits(self) -> set[tuple[str, ...]]:
        """The combinations of operator, dtype, layout and neighbour that it tries."""
        values = {leaf.value.name: leaf.value for leaf in self.leaves}
        values |= {one.result.name: one.result for one in self.statements}
        origins: dict[str, str] = {leaf.value.name: leaf.role for leaf in self.leaves}
        origins |= {leaf.value.name: "channels-last" for leaf in self.leaves if leaf.channels_last}
        origins |= {one.result.name: one.operator for one in self.statements}
        uses = [name for one in self.statements for name in one.operands] + [*self.outputs]
        found = set[tuple[str, ...]]()
        for one in self.statements:
            facts = [self.flow, *re.findall(r"\w+=", one.code)]
            for value in (values[name] for name in one.operands):
                facts += [value.dtype, f"rank {value.rank}", f"after {origins[value.name]}"]
                facts += [f"size {size}" for size in value.shape if size <= 1]
                facts += [f"large {value.dtype}"] if value.peak > 1000 else []
            facts += ["shared"] if uses.count(one.result.name) > 1 else []
            found |= {(one.operator, fact) for fact in facts}
        return found


def unused(statements: Iterable[Statement]) -> tuple[str, ...]:
    """The results that no statement takes."""
    listed = list(statements)
    used = {name for one in listed for name in one.operands}
    return tuple(one.result.name for one in listed if one.result.name not in used)


def has_dynamic_size(leaves: Iterable[Leaf]) -> bool:
    return any(DYNAMIC in leaf.value.shape for leaf in leaves)


def _stand_in(value: Variable) -> Variable:
    if value.low >= 0 or value.high <= 0:
        return value
    return replace(value, bounds=(max(value.low, -_STAND_IN_SPAN), min(value.high, _STAND_IN_SPAN)))


def _contiguous(program: Program) -> Program:
    leaves = tuple(replace(leaf, channels_last=False) for leaf in program.leaves)
    return replace(program, leaves=leaves)


# Each gives the same statements with one thing less around them.
PLAINER: list[Callable[[Program], Program]] = [
    lambda program: replace(program, dynamic=False),
    lambda program: replace(program, strict=False),
    lambda program: replace(program, called_again=False),
    lambda program: replace(program, outputs=unused(program.statements)),
    _contiguous,
]
