"""Turns a frozen operator sample, which is plain JSON, back into a model and its inputs.

A value is a JSON scalar, a list, or an object with one of the keys `tensor`, `tuple`, `slice`,
`ellipsis`, `float` (infinities and NaN) and `torch` (a dtype, layout or memory format).
"""

import functools
import itertools
import math
import random

import torch


def resolve(path):
    return functools.reduce(getattr, path.split(".")[1:], torch)


def build_tensor(spec):
    if "uniform" in spec:
        # Python promises this sequence in every version, and torch does not promise its own.
        low, high, seed = spec["uniform"]
        draw = random.Random(seed).random
        values = [low + (high - low) * draw() for _ in range(math.prod(spec["shape"]))]
    else:
        values = decode(spec["values"], build_tensor)
    if planted := spec.get("planted"):
        fill = itertools.cycle(decode(planted["values"], build_tensor))
        values = [value if i % planted["step"] else next(fill) for i, value in enumerate(values)]
    tensor = torch.tensor(values, dtype=getattr(torch, spec["tensor"])).reshape(spec["shape"])
    if "dim_order" in spec:
        laid_out = torch.empty_permuted(spec["shape"], spec["dim_order"], dtype=tensor.dtype)
        return laid_out.copy_(tensor)
    return tensor


def decode(value, tensor):
    """`tensor` says what each frozen tensor becomes."""
    match value:
        case list():
            return [decode(item, tensor) for item in value]
        case {"tensor": _}:
            return tensor(value)
        case {"tuple": items}:
            return tuple(decode(items, tensor))
        case {"slice": bounds}:
            return slice(*bounds)
        case {"ellipsis": _}:
            return ...
        case {"float": text}:
            return float(text)
        case {"torch": name}:
            return getattr(torch, name)
    return value


def arguments(sample, tensor):
    args = decode(sample["args"], tensor)
    return args, {key: decode(value, tensor) for key, value in sample["kwargs"].items()}


class Replay(torch.nn.Module):
    """Calls the operator. Tensors marked `weight` belong to the model; the rest are inputs."""

    def __init__(self, sample, weights):
        super().__init__()
        self.sample = sample
        self.weights = torch.nn.ParameterList(
            torch.nn.Parameter(weight, requires_grad=False) for weight in weights
        )

    def forward(self, *inputs):
        sources = {True: iter(self.weights), False: iter(inputs)}
        args, kwargs = arguments(self.sample, lambda spec: next(sources["weight" in spec]))
        result = call(self.sample["operator"], args, kwargs)
        # ExecuTorch cannot serialize torch.return_types, which would hide the kernel behind it.
        return tuple(result) if isinstance(result, tuple) else result


def call(path, args, kwargs):
    if path == "torch.Tensor.__getitem__":
        return args[0][args[1]]
    if path.startswith("torch.Tensor."):
        # As a model spells it: export does not see an unbound method in the same way.
        return getattr(args[0], path.rpartition(".")[2])(*args[1:], **kwargs)
    return resolve(path)(*args, **kwargs)


def tensor_specs(sample):
    specs = []
    arguments(sample, specs.append)
    return specs


def model_and_inputs(sample):
    specs = tensor_specs(sample)
    weights = [build_tensor(spec) for spec in specs if "weight" in spec]
    inputs = tuple(build_tensor(spec) for spec in specs if "weight" not in spec)
    return Replay(sample, weights), inputs
