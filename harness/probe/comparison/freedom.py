"""The operators whose answer is not unique, and how each could have answered otherwise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from harness.probe import values

RANDOM = "random values"
UNINITIALIZED = "uninitialized values"
TIES = "ties"
UNORDERED = "unspecified order"
DUPLICATES = "writes to one position"

_EMPTY = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
# argmax, max and their kin are absent: they promise the first of equal values.
_SELECTING = {"topk", "sort", "kthvalue", "median", "nanmedian", "mode"}


@dataclass(frozen=True)
class Selection:
    """A call of `topk` or its kin, from which any of its valid indices can be recognized."""

    source: torch.Tensor
    chosen: torch.Tensor
    indices: torch.Tensor
    dim: int
    ordered: bool

    def refuses(self, indices: torch.Tensor) -> torch.Tensor:
        """Which of these are out of range, point at another value, or repeat."""
        shape, dim, chosen = indices.shape, self.dim, self.chosen
        if indices.dim() < self.source.dim():
            indices, chosen = indices.unsqueeze(dim), chosen.unsqueeze(dim)
        inside = indices.clamp(0, self.source.size(dim) - 1)
        found = self.source.gather(dim, inside)
        if not self.ordered:
            found, chosen = found.sort(dim).values, chosen.sort(dim).values
        uses = torch.zeros(self.source.shape, dtype=torch.int64)
        uses = uses.scatter_add(dim, inside, torch.ones_like(inside)).gather(dim, inside)
        return ((inside != indices) | ~values.identical(found, chosen) | (uses > 1)).reshape(shape)


def selection_in(func: Any, args: Any, kwargs: Any, result: Any) -> Selection | None:
    if func.overloadpacket.__name__ not in _SELECTING or not isinstance(result, tuple):
        return None
    given = _by_name(func, args, kwargs)
    if given.get("stable") or not given["self"].dim() or not result[0].numel():
        return None
    chosen, indices = (tensor.clone() for tensor in result)
    ordered = given.get("sorted", True) or chosen.size(given["dim"]) == 1
    return Selection(given["self"].clone(), chosen, indices, given["dim"], ordered)


def exercise(func: Any, args: Any, kwargs: Any, result: Any, contrary: bool) -> str | None:
    """Name the freedom that this call had, if any. If `contrary`, use it on `result` in place."""
    name = func.overloadpacket.__name__
    if name in _EMPTY:
        junk = float("nan") if result.is_floating_point() else 1
        result.fill_(junk if contrary else 0)
        return UNINITIALIZED
    if selection := selection_in(func, args, kwargs, result):
        return _select_otherwise(selection, *(result if contrary else (t.clone() for t in result)))
    writes = _writes_per_position(name.rstrip("_"), _by_name(func, args, kwargs), result)
    if writes is None or not (contested := writes > 1).any():
        return None
    if contrary:
        result[contested] = (result[contested] == 0).to(result.dtype)
    return DUPLICATES


def _by_name(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {argument.name: argument.default_value for argument in func._schema.arguments}
    return {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}


def _select_otherwise(selection: Selection, chosen: Any, indices: Any) -> str | None:
    tied = _choose_other_ties(selection.source, chosen, indices, selection.dim)
    if selection.ordered:
        return TIES if tied else None
    for tensor in (chosen, indices):
        tensor.copy_(tensor.roll(1, selection.dim))
    return UNORDERED


def _choose_other_ties(source: Any, chosen: Any, indices: Any, dim: int) -> bool:
    """Point each of `indices` at another element of the same value, where there is one."""
    if chosen.dim() < source.dim():
        chosen, indices = chosen.unsqueeze(dim), indices.unsqueeze(dim)
    source, chosen = (
        tensor.movedim(dim, -1).double().nan_to_num(nan=float("inf")).contiguous()
        for tensor in (source, chosen)
    )
    indices = indices.movedim(dim, -1)
    ordered, positions = source.sort(dim=-1, stable=True)
    first = positions.gather(-1, torch.searchsorted(ordered, chosen))
    last = positions.gather(-1, torch.searchsorted(ordered, chosen, right=True) - 1)
    indices.copy_(torch.where(indices == first, last, first))
    return bool((first != last).any())


def _writes_per_position(name: str, given: dict[str, Any], result: Any) -> Any:
    def counts() -> Any:
        return torch.zeros(result.shape, dtype=torch.int32)

    def ones(like: str) -> Any:
        return torch.ones(given[like].shape, dtype=torch.int32)

    if name == "scatter" and "src" in given and "reduce" not in given:
        return counts().scatter_add(given["dim"], given["index"], ones("src"))
    if name == "index_copy":
        return counts().index_add(given["dim"], given["index"], ones("source"))
    if name == "index_put" and not given["accumulate"] and given["values"].numel() > 1:
        return torch.ops.aten.index_put(counts(), given["indices"], ones("values"), True)
    if name == "put" and not given["accumulate"]:
        return counts().put(given["index"], ones("source"), True)
    return None
