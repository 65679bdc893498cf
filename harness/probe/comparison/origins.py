"""Watches eager, to learn what each output was computed from and which parts are unspecified."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from harness.probe import graphs, values
from harness.probe.comparison import freedom, numbers, tolerance
from harness.probe.comparison.eager import Answer, Eager, invoke

_COPIES = ("_to_copy", "copy_", "clone")


@dataclass(frozen=True)
class Origin:
    operators: frozenset[str] = frozenset()
    # The machine epsilon of the coarsest float type that anything on the way was rounded to.
    epsilon: float = 0.0
    # About the longest sum on the way.
    terms: int = 1
    freedoms: frozenset[str] = frozenset()
    # Which elements those freedoms can change; None if they change none.
    unspecified: torch.Tensor | None = None
    # The dimension along which they move values around, if they do nothing else.
    any_order_along: int | None = None
    # Set if the output is the very indices that this gave.
    selection: freedom.Selection | None = None

    @property
    def only_order(self) -> bool:
        return self.any_order_along is not None


def trace(eager: Eager) -> list[dict[str, Origin]]:
    """For each call, the origin of each output."""
    origins: list[dict[str, Origin]] = [{} for _ in eager.calls]
    # Control-flow operators refuse dispatch modes, which leaves only the check below.
    with contextlib.suppress(Exception):
        origins, answers = _observe(eager, contrary=False)
        if any(origin.freedoms for call in origins for origin in call.values()):
            _, others = _observe(eager, contrary=True)
            for known, answer, other in zip(origins, answers, others, strict=True):
                known.update({p: _located(o, answer[p], other.get(p)) for p, o in known.items()})
    _mark_unrepeatable(eager, origins)
    return origins


def _observe(eager: Eager, contrary: bool) -> tuple[list[dict[str, Origin]], list[Answer]]:
    observer, model = _Observer(contrary), eager.new_model()
    origins: list[dict[str, Origin]] = []

    def seen(answer: Answer) -> None:
        tensors = {path: v for path, v in answer.items() if isinstance(v, torch.Tensor)}
        origins.append({path: observer.origin(tensor) for path, tensor in tensors.items()})

    values.seed()
    return origins, [invoke(model, call, observer, seen) for call in eager.calls]


def _located(origin: Origin, answer: torch.Tensor, other: torch.Tensor | None) -> Origin:
    if not origin.freedoms:
        return origin
    # Two random draws agree in places by chance, so no element counts as specified.
    if freedom.RANDOM in origin.freedoms or other is None or other.shape != answer.shape:
        return replace(origin, unspecified=torch.tensor(True), selection=None)
    differing = ~values.identical(answer, other)
    if not differing.any():
        return origin
    dims = range(answer.dim()) if freedom.UNORDERED in origin.freedoms else ()
    permuted = (d for d in dims if values.same_tensor(answer.sort(d).values, other.sort(d).values))
    direct = origin.selection and values.same_tensor(origin.selection.indices, answer)
    return replace(
        origin,
        unspecified=differing,
        any_order_along=next(permuted, None),
        selection=origin.selection if direct else None,
    )


def _mark_unrepeatable(eager: Eager, origins: list[dict[str, Origin]]) -> None:
    """Catches randomness that no operator shows, such as Python's own."""
    model = eager.new_model()
    values.seed(values.SEED + 1)
    for call, answer, known in zip(eager.calls, eager.answers, origins, strict=True):
        for path, again in invoke(model, call).items():
            origin = known.get(path, Origin())
            if origin.unspecified is None and not _repeats(answer.get(path), again):
                freedoms = origin.freedoms | {freedom.RANDOM}
                known[path] = replace(origin, freedoms=freedoms, unspecified=torch.tensor(True))


def _repeats(first: Any, again: Any) -> bool:
    """Up to rounding: a library that sums in another order each time is not random."""
    tensor = numbers.as_tensor(first)
    if tensor is None:
        return True
    expected = numbers.widen(tensor)
    actual = numbers.counterpart(again, expected)
    epsilon = torch.finfo(tensor.dtype if tensor.is_floating_point() else torch.float32).eps
    allowed = tolerance.basic(expected.double(), math.sqrt(epsilon))
    return actual is not None and bool(numbers.within(actual, expected, allowed).all())


class _Observer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, contrary: bool) -> None:
        super().__init__()
        self._contrary = contrary
        # By storage, so that a write through a view reaches its base.
        self._origins: dict[StorageWeakRef, Origin] = {}

    def origin(self, tensor: torch.Tensor) -> Origin:
        return self._origins.get(StorageWeakRef(tensor.untyped_storage()), Origin())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        # The tag is not enough: attention has it, and draws nothing without dropout.
        may_draw = torch.Tag.nondeterministic_seeded in func.tags
        state = torch.get_rng_state() if may_draw else None
        result = func(*args, **kwargs)
        drew = state is not None and not torch.equal(state, torch.get_rng_state())
        own = (
            freedom.RANDOM if drew else freedom.exercise(func, args, kwargs, result, self._contrary)
        )
        inputs = values.tensors_in((args, kwargs))
        origin = self._origin_of(func, inputs, own)
        # If its source is unspecified too, other indices may be right as well.
        certain = not any(self.origin(tensor).freedoms for tensor in inputs)
        selection = freedom.selection_in(func, args, kwargs, result) if own and certain else None
        largest = max((tensor.numel() for tensor in inputs), default=1)
        # A cast of values that nothing has rounded yet has one right answer.
        rounds = origin.epsilon or func.overloadpacket.__name__ not in _COPIES
        for tensor in values.tensors_in(result):
            epsilon = torch.finfo(tensor.dtype).eps if rounds and tensor.is_floating_point() else 0
            self._origins[StorageWeakRef(tensor.untyped_storage())] = replace(
                origin,
                epsilon=max(origin.epsilon, epsilon),
                terms=max(origin.terms, largest // max(tensor.numel(), 1)),
                selection=selection,
            )
        return result

    def _origin_of(self, func: Any, inputs: list[Any], own: str | None) -> Origin:
        sources = [self.origin(tensor) for tensor in inputs]
        name = graphs.operator_name(func)
        return Origin(
            operators=frozenset([name] if name else []).union(*(s.operators for s in sources)),
            epsilon=max((source.epsilon for source in sources), default=0.0),
            terms=max((source.terms for source in sources), default=1),
            freedoms=frozenset([own] if own else []).union(*(s.freedoms for s in sources)),
        )
