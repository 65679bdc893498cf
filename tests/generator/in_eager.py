"""Runs inside a stack: prints each way in which eager disagrees with what the generator said."""

import dataclasses
import sys
import warnings

import torch

from harness.generator import generate
from harness.generator.source import PRELUDE, definition
from harness.generator.values import DYNAMIC, DYNAMIC_EXAMPLE


def disagreements(program):
    results = [statement.result for statement in program.statements]
    exposed = dataclasses.replace(program, outputs=(*map(str, results), "None"))
    names = {}
    exec(PRELUDE + definition(exposed), names)
    case = names[program.name]()
    for call in case.calls * 2:
        with torch.no_grad():
            tensors = case.model(*(tensor.clone() for tensor in call.args))
        for said, tensor in zip(results, tensors, strict=False):
            shape = tuple(DYNAMIC_EXAMPLE if size == DYNAMIC else size for size in said.shape)
            if (tensor.dtype, tensor.shape) != (getattr(torch, said.dtype), shape):
                yield f"{said} is {tensor.dtype} {tensor.shape}, not {said.dtype} {shape}"
            # Bounds are exact numbers, which a narrow float can only come near.
            slack = 0.01 * said.peak if said.is_float else 0
            values = tensor.double()
            if not ((values >= said.low - slack) & (values <= said.high + slack)).all():
                yield f"{said} is from {values.min()} to {values.max()}, not in {said.bounds}"


warnings.simplefilter("ignore")
torch.set_num_threads(1)
for number in range(int(sys.argv[1])):
    whole = generate(0, number)
    for program in (whole, whole.part(whole.statements[1::2])):
        try:
            problem = next(disagreements(program), None)
        except Exception as error:
            problem = repr(error)
        if problem:
            print(program.name, problem, [one.code for one in program.statements])
