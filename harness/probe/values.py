"""Seeding, copying, naming and digesting the values that go into and come out of a model."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import random
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy
import torch
from torch.utils import _pytree as pytree

from harness import Call

SEED = 0

_T = TypeVar("_T")


def seed(value: int = SEED) -> None:
    random.seed(value)
    numpy.random.seed(value)
    torch.default_generator.manual_seed(value)


def inputs_of(call: Call) -> list[Any]:
    leaves: list[Any] = pytree.tree_leaves((call.args, dict(call.kwargs)))
    return leaves


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copy_call(call: Call) -> Call:
    """Keeps strides, and which inputs share memory."""
    return _deep_copy(call, tensors_in(inputs_of(call)))


def cloned(outputs: Iterable[Any]) -> list[Any]:
    """A runtime's outputs may be views of memory that its next call overwrites."""
    return [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in outputs]


def copy_model(model: torch.nn.Module) -> torch.nn.Module:
    return _deep_copy(model, tensors_in([vars(module) for module in model.modules()]))


def _deep_copy(value: _T, tensors: Iterable[torch.Tensor]) -> _T:
    # deepcopy refuses tensors that autograd computed, such as weight_norm's weight.
    memo = {id(tensor): copy.deepcopy(tensor.detach()) for tensor in tensors if not tensor.is_leaf}
    return copy.deepcopy(value, memo)


def named_leaves(value: Any, path: tuple[str, ...] = ()) -> dict[str, Any]:
    """Leaves by keys and positions. Container types are left out: export does not keep them."""
    if isinstance(value, Mapping):
        children = list(value.items())
    else:
        parts = value if isinstance(value, (list, tuple)) else pytree.tree_leaves(value)
        if len(parts) == 1 and parts[0] is value:
            return {".".join(path) or "0": value}
        children = list(enumerate(parts))
    return {
        name: leaf
        for key, child in children
        for name, leaf in named_leaves(child, (*path, str(key))).items()
    }


def identical(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Elementwise equality under which NaN equals NaN."""
    return (left == right) | ((left != left) & (right != right))


def state_of(model: Any) -> dict[str, torch.Tensor]:
    """Its parameters and buffers. A plain function has none."""
    if not isinstance(model, torch.nn.Module):
        return {}
    return dict([*model.named_parameters(), *model.named_buffers()])


def same_tensor(left: torch.Tensor, right: torch.Tensor) -> bool:
    alike = left.shape == right.shape and left.dtype == right.dtype
    left, right = dense(left), dense(right)
    return alike and (torch.equal(left, right) or bool(identical(left, right).all()))


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """As a plain CPU tensor that arithmetic accepts."""
    tensor = tensor.detach().cpu()
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense()


def digest(values: Iterable[Any]) -> str:
    hashed = hashlib.sha256()
    for value in values:
        if isinstance(value, torch.Tensor):
            hashed.update(f"{value.dtype}{tuple(value.shape)}".encode())
            # Tensor subclasses and meta tensors have no bytes to show.
            with contextlib.suppress(RuntimeError, TypeError):
                flat = dense(value).resolve_conj().clone(memory_format=torch.contiguous_format)
                hashed.update(flat.flatten().view(torch.uint8).numpy())
        elif isinstance(value, (bool, int, float, str, type(None))):
            hashed.update(repr(value).encode())
    return hashed.hexdigest()[:16]
