"""Freezes the samples of one OpInfo entry, varies them, and finds out what each one exercises."""

import copy
import inspect
import itertools
import math
import random
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from frozen_sample import arguments, build_tensor, call, resolve, tensor_specs
from torch.utils import _pytree as pytree

Sample = dict[str, Any]

MOST_ELEMENTS = 4000
# Larger floating-point tensors are stored as a range and a seed.
MOST_LISTED = 50
DTYPES = {
    getattr(torch, name)
    for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "uint8", "bool")
}
# Backends take these only when the tensors after the first are constants of the model.
WEIGHTED = ("conv", "linear", "bilinear", "prelu", "_norm", "embedding")
INDEXING = ("index", "getitem", "take", "put", "gather", "scatter")


class UnfreezableError(Exception):
    pass


def freeze(value: Any) -> Any:
    match value:
        case torch.Tensor():
            return _freeze_tensor(value)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [freeze(item) for item in value]
        case tuple():
            return {"tuple": [freeze(item) for item in value]}
        case slice():
            return {"slice": [value.start, value.stop, value.step]}
        case torch.dtype() | torch.layout() | torch.memory_format():
            return {"torch": str(value).removeprefix("torch.")}
    if value is ...:
        return {"ellipsis": True}
    raise UnfreezableError


def _freeze_tensor(tensor: Any) -> Sample:
    plain = tensor.layout == torch.strided and tensor.dtype in DTYPES
    if not plain or not 0 < tensor.numel() <= MOST_ELEMENTS:
        raise UnfreezableError
    spec: Sample = {"tensor": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
    values = tensor.flatten().tolist()
    if not tensor.is_floating_point():
        return spec | {"values": values}
    values = [float(f"{value:.4g}") for value in values]
    if len(values) <= MOST_LISTED:
        return spec | {"values": freeze(values)}
    is_sorted = tensor.size(-1) > 1 and torch.equal(tensor, tensor.sort().values)
    if is_sorted or not tensor.isfinite().all():
        raise UnfreezableError
    return spec | {"uniform": [min(values), max(values), zlib.crc32(repr(values).encode()) % 10**4]}


def run(sample: Sample, function: Any = None) -> list[Any] | None:
    """The output tensors in eager, or None if it fails or gives anything else."""
    torch.default_generator.manual_seed(0)
    try:
        args, kwargs = arguments(sample, build_tensor)
        result = function(*args, **kwargs) if function else call(sample["operator"], args, kwargs)
    except Exception:
        return None
    leaves: list[Any] = pytree.tree_leaves(result)
    usable = all(
        isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided and leaf.numel() < 10**5
        for leaf in leaves
    )
    return leaves if usable and any(leaf.numel() for leaf in leaves) else None


def same(left: list[Any] | None, right: list[Any] | None) -> bool:
    if left is None or right is None or len(left) != len(right):
        return False
    return all(
        a.shape == b.shape and a.dtype == b.dtype and bool(((a == b) | (a != a)).all())
        for a, b in zip(left, right, strict=True)
    )


def public_path(name: str) -> str | None:
    for path in (f"torch.{name}", f"torch.Tensor.{name}", f"torch.ops.aten.{name}"):
        try:
            if callable(resolve(path)):
                return path
        except AttributeError:
            continue
    return None


def frozen_samples(info: Any, path: str, dtype: Any, most: int) -> Iterator[Sample]:
    """Those for which the public function does what OpInfo's own wrapper does."""
    originals = list(itertools.islice(info.sample_inputs("cpu", dtype), 1500))
    random.Random(0).shuffle(originals)
    for original in originals[:most]:
        try:
            args = freeze([original.input, *original.args])
            kwargs = {
                key: freeze(value)
                for key, value in original.kwargs.items()
                if key not in ("device", "requires_grad")
            }
        except UnfreezableError:
            continue
        sample = {"operator": path, "args": args, "kwargs": kwargs}
        expected = run(sample, info.op)
        # Some wrappers, such as that of embedding, swap the first two arguments.
        for candidate in (sample, sample | {"args": [*args[1::-1], *args[2:]]}):
            if same(run(candidate), expected):
                yield _with_weights(candidate)
                break


def _with_weights(sample: Sample) -> Sample:
    path = sample["operator"]
    if path.startswith("torch.nn.") and any(word in path for word in WEIGHTED):
        for spec in tensor_specs(sample)[1:]:
            if "float" in spec["tensor"] and "loss" not in path:
                spec["weight"] = True
    return sample


def without(sample: Sample, key: str) -> Sample:
    return sample | {"kwargs": {k: v for k, v in sample["kwargs"].items() if k != key}}


def with_defaults(sample: Sample, kept: set[str]) -> Sample:
    """Leaves out every argument that can be left out, apart from tensors and `kept`."""
    for key, value in sample["kwargs"].items():
        if key not in kept and not _is_tensor(value) and run(without(sample, key)):
            sample = without(sample, key)
    while len(sample["args"]) > 1 and not _is_tensor(sample["args"][-1]):
        shorter = sample | {"args": sample["args"][:-1]}
        if not run(shorter):
            break
        sample = shorter
    return sample


def with_flag(sample: Sample, flag: str) -> Sample | None:
    """The same call with a boolean option turned on, if that changes the result."""
    changed = sample | {"kwargs": sample["kwargs"] | {flag: True}}
    return None if same(run(changed), run(sample)) else changed


def flags(path: str) -> list[str]:
    """The options that are off by default. OpInfo never sets some, such as `antialias`."""
    function = resolve(path)
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    return [name for name, parameter in parameters.items() if parameter.default is False]


def channels_last(sample: Sample) -> Sample | None:
    sample = copy.deepcopy(sample)
    for spec in tensor_specs(sample)[:1]:
        if len(spec["shape"]) == 4 and spec["shape"][1] > 1 and math.prod(spec["shape"][2:]) > 1:
            spec["dim_order"] = [0, 2, 3, 1]
            return sample
    return None


def scalar_operand(sample: Sample) -> Sample:
    floating = "float" in tensor_specs(sample)[0]["tensor"]
    return sample | {"args": [sample["args"][0], 1.5 if floating else 3, *sample["args"][2:]]}


def negative_index(sample: Sample) -> Sample | None:
    """The same call, with every other index counted from the end."""
    if "unsafe" in sample["operator"] or not any(word in sample["operator"] for word in INDEXING):
        return None
    shape = tensor_specs(sample)[0]["shape"]
    for size in (*shape, math.prod(shape)):
        changed = copy.deepcopy(sample)
        for spec in tensor_specs(changed)[1:]:
            if spec["tensor"] == "int64":
                spec["values"][::2] = [index - size for index in spec["values"][::2]]
        if changed != sample and same(run(changed), run(sample)):
            return changed
    return None


def traits(sample: Sample, elementwise: bool, ignored: set[str]) -> list[str]:
    """What sets it apart. An argument counts only if these values show its effect."""
    found = []
    result = run(sample)
    shapes = [spec["shape"] for spec in tensor_specs(sample)]
    if elementwise and len({tuple(shape) for shape in shapes if shape}) > 1:
        found.append("broadcast")
    for key, value in sample["kwargs"].items():
        other = run(without(sample, key))
        if key not in ignored and other and not same(result, other):
            found.append(f"{key}-{value}" if isinstance(value, str) else key)
    if len(sample["args"]) > 1 and not _is_tensor(sample["args"][-1]):
        other = run(sample | {"args": sample["args"][:-1]})
        if other and not same(result, other):
            found.append("arguments")
    leaves = pytree.tree_leaves(arguments(sample, lambda spec: None))
    if any(type(leaf) is int and leaf < 0 for leaf in leaves):
        found.append("negative")
    if [] in shapes:
        found.append("zero-dim")
    return found


def _is_tensor(value: Any) -> bool:
    return isinstance(value, dict) and "tensor" in value
