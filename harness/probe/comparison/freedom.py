"""The operators whose answer is not unique, and how each could have answered otherwise."""

from __future__ import annotations

from typing import Any

import torch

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


def exercise(func: Any, args: Any, kwargs: Any, result: Any, contrary: bool) -> str | None:
    """Name the freedom that this call had, if any. If `contrary`, use it on `result` in place."""
    name = func.overloadpacket.__name__
    if name in _EMPTY:
        junk = float("nan") if result.is_floating_point() else 1
        result.fill_(junk if contrary else 0)
        return UNINITIALIZED
    schema = func._schema.arguments
    given = (
        {a.name: a.default_value for a in schema}
        | dict(zip((a.name for a in schema), args, strict=False))
        | kwargs
    )
    if name in _SELECTING and isinstance(result, tuple) and given["self"].dim():
        return _selection(given, result[0], result[1], contrary)
    writes = _writes_per_position(name.rstrip("_"), given, result)
    if writes is None or not (contested := writes > 1).any():
        return None
    if contrary:
        result[contested] = (result[contested] == 0).to(result.dtype)
    return DUPLICATES


def _selection(given: dict[str, Any], chosen: Any, indices: Any, contrary: bool) -> str | None:
    dim = given["dim"]
    if given.get("stable") or not chosen.numel():
        return None
    if given.get("sorted") is False and chosen.size(dim) > 1:
        if contrary:
            _choose_other_ties(given["self"], chosen, indices, dim)
            for tensor in (chosen, indices):
                tensor.copy_(tensor.roll(1, dim))
        return UNORDERED
    tied = _choose_other_ties(given["self"], chosen, indices if contrary else indices.clone(), dim)
    return TIES if tied else None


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
