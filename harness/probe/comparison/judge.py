"""Makes a program's calls in order, and names the first output that is wrong."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from harness import Call
from harness.probe import channel, graphs, values
from harness.probe.comparison import numbers
from harness.probe.comparison.eager import answer_of, input_paths
from harness.probe.comparison.standard import Finding, Output, Standard
from harness.probe.comparison.tally import Tally
from harness.probe.failures import Mismatch

# Takes a call, and gives its result and its flat inputs as it left them.
Program = Callable[[Call], tuple[Any, list[Any]]]


class Judge:
    def __init__(self, standard: Standard) -> None:
        self._standard = standard
        self._calls = standard.eager.calls
        self._tally = Tally()
        self.could_fail = False

    @property
    def max_error(self) -> float:
        return self._tally.max_error or 0.0

    def check(self, index: int, program: Program, stage: str = "run") -> None:
        """Make call `index`, and raise Mismatch if its answer is wrong."""
        call = self._calls[index]
        own = values.copy_call(call)
        channel.enter(stage)
        result, inputs_after = program(own)
        channel.enter("compare")
        actual = answer_of(call, result, inputs_after)
        expected = self._standard.eager.answers[index]
        given = input_paths(values.inputs_of(call))
        self._tally = dataclasses.replace(self._tally, calls=self._tally.calls + 1)
        try:
            for path in expected | actual:
                if path not in given and not (path in expected and path in actual):
                    problem = "it is missing" if path in expected else "eager has no such output"
                    raise self._mismatch("wrong structure", index, path, problem)
                # An input that only one side changed is, on the other, as it was given.
                self._compare(
                    index, path, *(a.get(path, given.get(path)) for a in (actual, expected))
                )
        finally:
            channel.tell(**vars(self._tally))

    def finish(self) -> None:
        channel.enter("compare")
        channel.tell(vacuous=not self.could_fail, **vars(self._tally))
        if not self.could_fail:
            channel.note("vacuous: eager's values are all zero, NaN, empty or unspecified")

    def _compare(self, index: int, path: str, actual: Any, expected: Any) -> None:
        if not _alike(actual, expected):
            details = f"{_summary(actual)}, expected {_summary(expected)}"
            raise self._mismatch("wrong structure", index, path, details)
        actual, expected = numbers.as_tensor(actual), numbers.as_tensor(expected)
        if expected is None:
            return
        if actual.dtype != expected.dtype:
            details = f"{actual.dtype}, expected {expected.dtype}"
            raise self._mismatch("wrong dtype", index, path, details)
        if actual.shape != expected.shape:
            details = f"{list(actual.shape)}, expected {list(expected.shape)}"
            raise self._mismatch("wrong shape", index, path, details)
        output = Output(index, path, expected.dtype, numbers.widen(actual), numbers.widen(expected))
        finding = self._standard.examine(output)
        unquantized = self._standard.float_output(output)
        self._tally = self._tally.including(
            finding.actual,
            finding.expected,
            finding.counted,
            unquantized,
        )
        self.could_fail |= finding.could_fail
        if finding.wrong.any():
            what, details = _describe(finding)
            raise self._mismatch(what, index, path, details)

    def _mismatch(self, what: str, index: int, path: str, details: str) -> Mismatch:
        if operators := self._standard.origin(index, path).operators:
            channel.tell(operator=graphs.few_operators(operators))
        context = _how_it_differs(self._calls, index)
        return Mismatch(f"{what} in output {path} of call {index + 1}{context}: {details}")


def _alike(actual: Any, expected: Any) -> bool:
    for kind in (torch.Tensor, (int, float)):
        if isinstance(expected, kind):
            return isinstance(actual, kind)
    return type(actual) is type(expected) and (not isinstance(expected, str) or actual == expected)


def _summary(value: Any) -> str:
    return repr(value) if isinstance(value, str) else type(value).__name__


def _describe(finding: Finding) -> tuple[str, str]:
    actual, expected, wrong = finding.actual, finding.expected, finding.wrong
    misplaced = wrong & ~(actual.isfinite() & expected.isfinite())
    shown = misplaced if misplaced.any() else wrong
    distance = (actual.double() - expected.double()).abs().nan_to_num(nan=math.inf).where(shown, -1)
    worst = tuple((distance == distance.max()).nonzero()[0].tolist())
    form = ".8g" if expected.is_floating_point() else "d"
    details = (
        f"{int(wrong.sum())} of {wrong.numel()} elements differ; at {list(worst)} "
        f"got {actual[worst].item():{form}}, expected {expected[worst].item():{form}}"
    )
    if misplaced.any():
        return "misplaced NaN or infinity", details
    if expected.is_floating_point():
        details += f", allowed {float(finding.allowed[worst]):.2g}"
    return "wrong values", details


def _how_it_differs(calls: list[Call], index: int) -> str:
    call = calls[index]
    example = next(other for other in calls if other.method == call.method)
    pairs = list(
        zip(*(values.tensors_in(values.inputs_of(c)) for c in (example, call)), strict=False)
    )
    if any(first.shape != this.shape for first, this in pairs):
        return " (size differs from the example)"
    if any(first.stride() != this.stride() for first, this in pairs):
        return " (strides differ from the example)"
    return ""
