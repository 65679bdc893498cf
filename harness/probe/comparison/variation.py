"""Makes eager compute as some other sound backend might."""

from __future__ import annotations

import functools
from typing import Any

import torch

from harness.probe.comparison import rounding, unspecified
from harness.probe.comparison.operators import Interceptor, Operation

# An operation's place in a call, and its operator -> its noise, unless it is exact.
NoiseSizes = dict[tuple[int, Any], rounding.NoiseSize | None]


class Variation(Interceptor):
    """One run of one call, with other roundings, draws and choices among valid answers."""

    def __init__(
        self,
        run: int,
        noise: rounding.Noise,
        sizes: NoiseSizes,
        precision: torch.dtype | None,
        quantized: bool,
    ) -> None:
        """All runs of a call share `sizes`, which the first of them fills."""
        super().__init__()
        self._run, self._noise, self._sizes = run, noise, sizes
        self._precision, self._quantized = precision, quantized
        self._place = 0
        # Why the call has no single answer, apart from rounding.
        self.reasons: set[str] = set()
        self.selected = False

    def compute(self, operation: Operation) -> Any:
        operator, args, kwargs = operation.operator, operation.args, operation.kwargs
        # Inference mode and control flow leave operators such as `linear` and `to` whole.
        result = self.inside(operator.decompose)(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operation.run()
        if operator.namespace == "quantized_decomposed" and operation.name.startswith("quantize"):
            # Its Python kernel divides by the scale and calls `round`, as torchao's do.
            key = torch._C.DispatchKey.CompositeExplicitAutograd
            return self.inside(operator._op_dk)(key, *args, **kwargs)
        if self._quantized and operator is torch.ops.aten.round.default:
            return operator(rounding.dithered(args[0], self._noise))
        self.selected |= unspecified.selects(operation)
        if other := unspecified.answer_otherwise(operation, self._run):
            result, reason = other
            self.reasons |= {reason} if reason else set()
            return result
        return self._rounded(operation)

    def _rounded(self, operation: Operation) -> Any:
        self._place += 1
        key = self._place, operation.operator
        if self._precision and not operation.operator._schema.is_mutable:
            narrowed = functools.partial(rounding.narrowed, precision=self._precision)
            operation = operation.mapped(narrowed)
        if key in self._sizes and self._sizes[key] is None:
            return operation.run()
        again = operation.repeatable()
        result = operation.run()
        if key not in self._sizes:
            self._sizes[key] = rounding.size_of(again, result, self._precision)
        if size := self._sizes[key]:
            rounding.move(again, result, size, self._noise)
        return result
