"""What an output is held to: which of its elements count, and how far each may be off."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from harness import Tolerance
from harness.probe import channel, graphs, values
from harness.probe.comparison import freedom, numbers, origins, rounding, tolerance
from harness.probe.comparison.eager import Answer, Eager, invoke
from harness.probe.comparison.origins import Origin


@dataclass(frozen=True)
class Output:
    call: int
    path: str
    dtype: torch.dtype
    # Both widened.
    actual: torch.Tensor
    expected: torch.Tensor


@dataclass(frozen=True)
class Finding:
    """Elementwise, over `actual` and `expected` as they were lined up."""

    actual: torch.Tensor
    expected: torch.Tensor
    allowed: torch.Tensor
    counted: torch.Tensor
    # Elements that are not counted, and yet hold what eager could never have given.
    impossible: torch.Tensor | bool = False

    @cached_property
    def wrong(self) -> torch.Tensor:
        differing = ~numbers.within(self.actual, self.expected, self.allowed)
        return (self.counted & differing) | self.impossible

    @property
    def could_fail(self) -> bool:
        """Whether a program that wrote zeros would have been caught."""
        telling = self.expected.double().abs() > self.allowed
        return bool((self.counted & telling).any())


class Standard:
    def __init__(
        self,
        eager: Eager,
        precision: torch.dtype | None = None,
        chosen: Tolerance | None = None,
        unquantized: Eager | None = None,
    ) -> None:
        self.eager = eager
        self._precision = precision
        self._chosen = chosen
        self._unquantized = unquantized

    def examine(self, output: Output) -> Finding:
        """Most outputs meet the basic tolerance. Only the rest cost further runs of eager."""
        allowed = self._basic(output, output.expected, Origin())
        everywhere = torch.ones(output.expected.shape, dtype=torch.bool)
        finding = Finding(output.actual, output.expected, allowed, everywhere)
        return self._examine_closely(output, everywhere) if finding.wrong.any() else finding

    def origin(self, call: int, path: str) -> Origin:
        return self._origins[call].get(path, Origin())

    def float_output(self, output: Output) -> torch.Tensor | None:
        """What the model gave before it was quantized."""
        return _pick(self._float_answers, output)

    def _examine_closely(self, output: Output, counted: torch.Tensor) -> Finding:
        origin = self.origin(output.call, output.path)
        reasons = " and ".join(sorted(origin.freedoms))
        impossible = ~counted
        if origin.only_order:
            channel.note(f"output {output.path} was compared in any order, because of {reasons}")
            actual, expected = (
                tensor.sort(origin.any_order_along).values
                for tensor in (output.actual, output.expected)
            )
            return Finding(actual, expected, self._basic(output, expected, origin), counted)
        if (free := origin.unspecified) is not None:
            channel.note(f"output {output.path} was compared only where {reasons} play no part")
            counted = counted & ~(free.unsqueeze(-1) if output.dtype.is_complex else free)
            impossible = ~counted & _impossible(output, origin)
        allowed = self._basic(output, output.expected.where(counted, 0), origin)
        if output.expected.is_floating_point() and not self._chosen:
            allowed = allowed + self._noise(output, origin, counted)
        finding = Finding(output.actual, output.expected, allowed, counted, impossible)
        rounded_first = self._precision or (origin.epsilon and len(origin.operators) > 1)
        if rounded_first and not self._chosen and finding.wrong.any():
            return self._either_side(output, finding)
        return finding

    def _either_side(self, output: Output, finding: Finding) -> Finding:
        """Where a rounded value meets a step, such as a threshold, either side is right."""
        excused = torch.zeros_like(finding.counted)
        for answers in (self._exact, self._narrow):
            if (other := _pick(answers, output)) is not None:
                excused |= finding.wrong & numbers.within(output.actual, other, finding.allowed)
        if excused.any():
            channel.note(f"output {output.path} has elements that rounding decides")
        return replace(finding, counted=finding.counted & ~excused)

    def _basic(self, output: Output, expected: torch.Tensor, origin: Origin) -> torch.Tensor:
        if not expected.is_floating_point():
            return torch.zeros(expected.shape)
        if self._chosen:
            return self._chosen.atol + self._chosen.rtol * expected.abs()
        allowed = tolerance.basic(expected, self._epsilon(output, origin), origin.terms)
        # Backends flush subnormal numbers to zero.
        return allowed + max(limits.tiny for limits in self._float_types(output))

    def _noise(self, output: Output, origin: Origin, counted: torch.Tensor) -> float:
        def specified(tensor: torch.Tensor | None) -> Any:
            return None if tensor is None else tensor.where(counted, 0)

        expected = specified(output.expected)
        if self._unquantized or graphs.is_quantized(origin.operators):
            return tolerance.for_quantization(expected, specified(self.float_output(output)))
        narrow = specified(_pick(self._narrow, output))
        inputs = values.tensors_in(values.inputs_of(self.eager.calls[output.call]))
        scales = [tolerance.typical(numbers.widen(t)) for t in inputs if t.is_floating_point()]
        return tolerance.for_rounding(
            expected,
            exact=specified(_pick(self._exact, output)),
            rounded=expected if narrow is None else narrow,
            epsilon=self._epsilon(output, origin),
            input_scale=max(scales, default=0.0),
        )

    def _epsilon(self, output: Output, origin: Origin) -> float:
        return float(max(origin.epsilon, *(limits.eps for limits in self._float_types(output))))

    def _float_types(self, output: Output) -> list[Any]:
        dtypes = (output.dtype, self._precision)
        floats = [d for d in dtypes if d and (d.is_floating_point or d.is_complex)]
        # A quantized tensor was widened by way of float32.
        return [torch.finfo(dtype) for dtype in floats or [torch.float32]]

    @cached_property
    def _origins(self) -> list[dict[str, Origin]]:
        return origins.trace(self.eager)

    @cached_property
    def _exact(self) -> list[Answer] | None:
        return rounding.in_float64(self.eager)

    @cached_property
    def _narrow(self) -> list[Answer] | None:
        return rounding.in_float64(self.eager, self._precision) if self._precision else None

    @cached_property
    def _float_answers(self) -> list[Answer] | None:
        if self._unquantized is None:
            return None
        model = self._unquantized.new_model()
        return [invoke(model, call) for call in self.eager.calls]


def _impossible(output: Output, origin: Origin) -> torch.Tensor:
    if origin.selection:
        return origin.selection.refuses(output.actual)
    may_be_anything = (
        freedom.UNINITIALIZED in origin.freedoms or not output.expected.isfinite().all()
    )
    return ~output.actual.isfinite() & (not may_be_anything)


def _pick(answers: list[Answer] | None, output: Output) -> torch.Tensor | None:
    value = answers[output.call].get(output.path) if answers else None
    return numbers.counterpart(value, output.expected)
