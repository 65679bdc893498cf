"""One call of an operator, as a dispatch mode sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


@dataclass(frozen=True)
class Operation:
    """An operator with its arguments."""

    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """Such as `add`, for each overload of `add` and `add_`."""
        return str(self.operator.overloadpacket.__name__.removesuffix("_"))

    @cached_property
    def given(self) -> dict[str, Any]:
        """Every argument by name, with the defaults."""
        defaults = {a.name: a.default_value for a in self.operator._schema.arguments}
        return {**defaults, **dict(zip(defaults, self.args, strict=False)), **self.kwargs}

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def mapped(self, change: Callable[[Any], Any]) -> Operation:
        """With `change` applied to each argument, and to each item of a list."""
        args, kwargs = pytree.tree_map(change, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def repeatable(self) -> Operation:
        """A copy that keeps its arguments when this one writes to them."""
        if not self.operator._schema.is_mutable:
            return self
        return self.mapped(lambda v: v.clone() if isinstance(v, torch.Tensor) else v)


class Interceptor(TorchDispatchMode):  # type: ignore[misc]
    """Hands `compute` each operation on plain tensors, also inside control flow and subclasses."""

    supports_higher_order_operators = True

    def compute(self, operation: Operation) -> Any:
        raise NotImplementedError

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation = Operation(func, args, kwargs or {})
        if not hasattr(func, "overloadpacket"):
            return operation.mapped(lambda v: self.inside(v) if callable(v) else v).run()
        # The subclass then does its work with plain tensors, which come back here.
        if any(kind is not torch.Tensor for kind in types):
            return NotImplemented
        return self.compute(operation)

    def inside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with its operations intercepted too."""

        def intercepted(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return intercepted


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor with storage of its own."""
    plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return plain and value.layout == torch.strided and not (value.is_quantized or value.is_nested)


def is_float(value: Any) -> bool:
    return is_plain(value) and (value.is_floating_point() or value.is_complex())
