"""Watches eager, to learn what each output was computed from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from harness.probe import graphs, values
from harness.probe.comparison import unspecified
from harness.probe.comparison.operators import Interceptor, Operation, is_plain


@dataclass(frozen=True)
class Origin:
    """Where a tensor comes from."""

    operators: frozenset[str] = frozenset()
    # Why one of those operators may have had several right answers.
    reasons: frozenset[str] = frozenset()
    selection: unspecified.SelectedOutput | None = None


class OriginTracker(Interceptor):
    """Changes no result, and knows the origin of each tensor that was made under it."""

    def __init__(self) -> None:
        super().__init__()
        # By storage, so that a write through a view reaches its base.
        self._origins: dict[StorageWeakRef, tuple[Origin, Any]] = {}

    def origin(self, value: Any) -> Origin:
        if not is_plain(value):
            return Origin()
        origin, layout = self._origins.get(_storage(value), (Origin(), None))
        # A part of a selection, or another arrangement of it, is none.
        return origin if layout == _layout(value) else replace(origin, selection=None)

    def compute(self, operation: Operation) -> Any:
        result = operation.run()
        if operation.operator.is_view:
            return result
        name = graphs.operator_name(operation.operator)
        sources = list(map(self.origin, values.tensors_in((operation.args, operation.kwargs))))
        operators = frozenset([name] if name else []).union(*(s.operators for s in sources))
        own = frozenset(unspecified.possible_reasons(operation))
        reasons = own.union(*(source.reasons for source in sources))
        for position, tensor in enumerate(filter(is_plain, values.tensors_in(result))):
            origin = Origin(operators, reasons, _selection(operation, is_indices=position == 1))
            self._origins[_storage(tensor)] = origin, _layout(tensor)
        return result


def _selection(operation: Operation, is_indices: bool) -> unspecified.SelectedOutput | None:
    if not unspecified.selects(operation):
        return None
    given = operation.given
    source = given["self"].clone() if is_indices else None
    return unspecified.SelectedOutput(source, given["dim"], given.get("sorted", True))


def _storage(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride()
