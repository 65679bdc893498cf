"""The operators that have more than one right answer, and another of those answers for each."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from harness.probe import values
from harness.probe.comparison.operators import Operation, is_float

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
_WRITTEN = {"scatter": "src", "index_copy": "source", "index_put": "values", "put": "source"}
_CONTINUOUS_DRAWS = ("rand", "randn", "uniform", "normal", "log_normal", "exponential", "cauchy")
# A draw is stretched, so that a few runs reach as far as the rarest of many real ones.
_STRETCH = 3


def answer_otherwise(operation: Operation, run: int) -> tuple[Any, str | None] | None:
    """A valid result that differs from run to run, and why it can. None for other operators."""
    if _draws(operation):
        return _draw(operation), RANDOM
    if operation.name in _EMPTY:
        return _junk(operation.run(), run)
    if selects(operation):
        return _select(operation, run)
    return _write(operation) if _overwrites(operation) else None


def possible_reasons(operation: Operation) -> set[str]:
    """Those that `answer_otherwise` may give for it."""
    applies = {
        RANDOM: _draws(operation),
        UNINITIALIZED: operation.name in _EMPTY,
        TIES: selects(operation),
        UNORDERED: selects(operation),
        DUPLICATES: _overwrites(operation),
    }
    return {reason for reason, possible in applies.items() if possible}


def selects(operation: Operation) -> bool:
    """Whether it gives values and their indices, and may choose among equal values."""
    if operation.name not in _SELECTING or len(operation.operator._schema.returns) != 2:
        return False
    source = operation.given["self"]
    return not operation.given.get("stable") and source.dim() > 0 and source.numel() > 0


@dataclass(frozen=True)
class SelectedOutput:
    """An output that comes straight from `topk` or its kin."""

    # What the output's indices point into; None if it holds the values.
    source: torch.Tensor | None
    dim: int
    ordered: bool

    def canonical(self, output: torch.Tensor) -> torch.Tensor:
        """The form that all valid answers share: the values chosen, in order if none is set.

        An index that is out of range or repeated becomes NaN.
        """
        if self.source is None:
            return output if self.ordered else output.sort(self.dim).values
        indices = output if output.dim() == self.source.dim() else output.unsqueeze(self.dim)
        inside = indices.clamp(0, self.source.size(self.dim) - 1)
        uses = torch.zeros(self.source.shape, dtype=torch.int64)
        uses = uses.scatter_add(self.dim, inside, torch.ones_like(inside)).gather(self.dim, inside)
        chosen = self.source.double().gather(self.dim, inside).nan_to_num(nan=math.inf)
        chosen = chosen.where((inside == indices) & (uses == 1), math.nan)
        return replace(self, source=None).canonical(chosen).reshape(output.shape)


def _draws(operation: Operation) -> bool:
    # Attention has the tag too, and draws nothing without dropout.
    is_tagged = torch.Tag.nondeterministic_seeded in operation.operator.tags
    return is_tagged and operation.given.get("dropout_p") != 0


def _draw(operation: Operation) -> Any:
    if operation.name in ("bernoulli", "multinomial", "native_dropout"):
        return _with_even_odds(operation).run()
    again = operation.repeatable()
    result = operation.run()
    if operation.name.removesuffix("_like") in _CONTINUOUS_DRAWS and is_float(result):
        result += _STRETCH * (result - again.run())
    return result


def _with_even_odds(operation: Operation) -> Operation:
    """So that an unlikely outcome shows in a few runs."""

    def even(odds: Any) -> Any:
        if is_float(odds):
            certain = (odds == 0) | ((odds == 1) & (operation.name != "multinomial"))
            return odds.where(certain, 0.5)
        return 0.5 if isinstance(odds, float) and 0 < odds < 1 else odds

    if "p" not in operation.given:
        return operation.mapped(even)
    first, *rest = operation.args
    return replace(operation, args=(first, *map(even, rest)))


def _junk(result: torch.Tensor, run: int) -> tuple[Any, str | None]:
    if run % 2 == 0:
        result.zero_()
    elif is_float(result):
        result.fill_(math.nan)
    else:
        result.fill_(True if result.dtype == torch.bool else torch.iinfo(result.dtype).max)
    return result, UNINITIALIZED if result.numel() else None


def _select(operation: Operation, run: int) -> tuple[Any, str | None]:
    """Shuffling the argument changes which of equal values come first, and nothing else."""
    source, dim = operation.given["self"], operation.given["dim"]
    usual = operation.run()[1].clone()
    order = torch.randperm(source.size(dim))
    shuffled = replace(operation, args=(source.index_select(dim, order), *operation.args[1:]))
    chosen, indices = result = shuffled.run()
    indices.copy_(order[indices])
    if operation.given.get("sorted", True):
        return result, None if torch.equal(indices, usual) else TIES
    for tensor in (chosen, indices):
        tensor.copy_(tensor.roll(run, dim))
    return result, UNORDERED


def _overwrites(operation: Operation) -> bool:
    if operation.name not in _WRITTEN:
        return False
    given = operation.given
    written = given.get(_WRITTEN[operation.name])
    if written is None or "reduce" in given or given.get("accumulate"):
        return False
    return written.numel() > 1 and not written.is_complex()


def _write(operation: Operation) -> tuple[Any, str | None]:
    """Where several values go to one position, any of them may be the last."""
    given, written = operation.given, operation.given[_WRITTEN[operation.name]].double()
    result = operation.run()

    def total(terms: torch.Tensor) -> torch.Tensor:
        zeros = torch.zeros(result.shape, dtype=torch.float64)
        if operation.name == "scatter":
            return zeros.scatter_add(given["dim"], given["index"], terms)
        if operation.name == "index_copy":
            return zeros.index_add(given["dim"], given["index"], terms)
        if operation.name == "put":
            return zeros.put(given["index"], terms, True)
        return torch.ops.aten.index_put(zeros, given["indices"], terms, True)

    contested = total(torch.ones_like(written)) > 1
    if not contested.any():
        return result, None
    # Weights so far apart that one value all but makes the mean.
    weights = (torch.rand_like(written) * 200).exp()
    winners = total(written * weights) / total(weights)
    winners = (winners if is_float(result) else winners.round()).to(result.dtype)
    differing = contested & ~values.identical(winners, result)
    result[differing] = winners[differing]
    return result, DUPLICATES
