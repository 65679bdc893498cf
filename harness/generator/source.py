"""Writes programs as a case file."""

import json
import textwrap
from collections.abc import Iterable, Sequence

from harness.generator.program import Leaf, Program
from harness.generator.values import DYNAMIC, DYNAMIC_EXAMPLE, DYNAMIC_MOST

PRELUDE = '''\
import math
import random

import torch
import torch.nn.functional as F

from harness import Case, case


def tensor(shape, dtype, low, high, seed, grid=0):
    """Even draws from `low` to `high`, the same on every version of Python and torch."""
    draw = random.Random(seed).random
    values = [low + (high - low + grid) * draw() for _ in range(math.prod(shape))]
    if grid:
        values = [low + (value - low) // grid * grid for value in values]
    return torch.tensor(values, dtype=torch.float64).to(dtype).reshape(shape)
'''
FLOAT_FLOWS = ("portable", "xnnpack", "xnnpack-to-backend")
_SECOND_CALL_SEEDS = 1000


def case_source(programs: Iterable[tuple[Program, Sequence[str]]]) -> str:
    """A case file. Each program comes with its flows."""
    blocks = [
        definition(program, flows, f"@case(flows={json.dumps(list(flows))})\n")
        for program, flows in programs
    ]
    return "\n\n".join([PRELUDE, *blocks])


def definition(program: Program, flows: Sequence[str] = (), decorator: str = "") -> str:
    """A module, and a function of the program's name that returns its `Case`."""
    model = program.name.title()
    inputs = [leaf for leaf in program.leaves if leaf.role == "input"]
    state = [_attribute(leaf) for leaf in program.leaves if leaf.role != "input"]
    forward = [one.code for one in program.statements] + [f"return {', '.join(program.outputs)}"]
    methods = [_block("def __init__(self):", ["super().__init__()", *state])] if state else []
    names = ", ".join(["self", *(leaf.value.name for leaf in inputs)])
    methods.append(_block(f"def forward({names}):", forward))

    lines, options = [_call("args", inputs, 0)], [f"{model}()", "args"]
    if program.called_again:
        lines.append(_call("again", inputs, _SECOND_CALL_SEEDS))
        options.append("then=[again]")
    if program.dynamic:
        shapes = [leaf.value.shape for leaf in inputs]
        dims = [", ".join(f"{d}: size" for d, n in enumerate(s) if n == DYNAMIC) for s in shapes]
        lines.append(f'size = torch.export.Dim("size", min=2, max={DYNAMIC_MOST})')
        options.append(f"dynamic_shapes=[{', '.join(f'{{{one}}}' for one in dims)}]")
    if program.strict:
        options.append("strict=True")
    if set(flows) - set(FLOAT_FLOWS):
        lines.append("# If it is quantized, it need not stay near the float model.")
        options.append("check=lambda ours, floats: True")
    lines.append(f"return Case({', '.join(options)})")
    module = _block(f"class {model}(torch.nn.Module):", ["\n\n".join(methods)])
    return f"{module}\n\n\n{decorator}{_block(f'def {program.name}():', lines)}\n"


def _block(head: str, lines: Iterable[str]) -> str:
    return head + "\n" + textwrap.indent("\n".join(lines), "    ")


def _call(name: str, inputs: Sequence[Leaf], offset: int) -> str:
    return _block(f"{name} = (", [f"{_tensor(leaf, offset)}," for leaf in inputs]) + "\n)"


def _attribute(leaf: Leaf) -> str:
    name, made = leaf.value.name, _tensor(leaf, 0)
    if leaf.role == "buffer":
        return f'self.register_buffer("{name.removeprefix("self.")}", {made})'
    if leaf.role == "parameter":
        return f"{name} = torch.nn.Parameter({made}, requires_grad=False)"
    return f"{name} = {made}"


def _tensor(leaf: Leaf, offset: int) -> str:
    value = leaf.value
    shape = [DYNAMIC_EXAMPLE if size == DYNAMIC else size for size in value.shape]
    if value.bounds == (0, 0):
        return f"torch.zeros({shape}, dtype=torch.{value.dtype})"
    grid = leaf.grid if value.is_float else 1
    arguments = f"{shape}, torch.{value.dtype}, {value.low}, {value.high}, {leaf.seed + offset}"
    made = f"tensor({arguments}, grid={grid})" if grid else f"tensor({arguments})"
    return f"{made}.to(memory_format=torch.channels_last)" if leaf.channels_last else made
