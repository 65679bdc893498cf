"""Judges a program's results, one call at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness import Call, Tolerance
from harness.probe import channel, graphs, values
from harness.probe.comparison import numbers, problems, spread
from harness.probe.comparison.accuracy import DEFAULT_MIN_SQNR, Accuracy, lowest_sqnr
from harness.probe.comparison.eager import Answer, Eager, answer_of, input_paths
from harness.probe.comparison.operators import is_float
from harness.probe.comparison.reruns import Reruns
from harness.probe.comparison.spread import OutputPair
from harness.probe.failures import Mismatch

# Raise it with any change that can give the same results another verdict.
RULES = 2
RUINED = "ruined by quantization"
FAILED_CHECK = "failed the case's check"


@dataclass(frozen=True)
class Difference:
    """An output of a call that is wrong."""

    call: int  # from 0
    output: str
    problem: str
    details: str
    max_error: float | None = None
    # Set if the fault is in single elements.
    elements: OutputPair | None = None
    # Set if it is an intermediate value: the nodes that were made outputs with it.
    taps: tuple[str, ...] = ()


class Judge:
    """Holds a program's results to a model's, and keeps what is wrong with them."""

    def __init__(
        self,
        eager: Eager,
        *,
        precision: torch.dtype | None = None,
        quantized: bool = False,
        float_model: Eager | None = None,
        tolerance: Tolerance | None = None,
        min_sqnr: float | None = None,
        check: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        """precision: the dtype that the backend computes in, if not the model's own.
        quantized: the exported graph has quantized operators.
        float_model: the model before it was quantized.

        The other three are those of `Case`.
        """
        self.eager, self.precision = eager, precision
        self.quantized = quantized or eager.is_quantized
        self.differences: list[Difference] = []
        # Why a part of the model that the outputs hide could not be compared, if so.
        self.unseen: str | None = None
        # Whether to find where a wrong result begins, which makes the program again.
        self.locates = True
        self._float_model = float_model or eager.with_float_activations()
        self.tolerance, self._min_sqnr, self._check = tolerance, min_sqnr, check
        self._reruns = Reruns(eager, precision, self.quantized)
        self._calls = 0
        self._notes: list[str] = []
        # Whether a program that wrote zeros would have been caught.
        self.could_fail = False
        # Why outputs that are not all zeros could not have failed either.
        self._swamped_by: set[str] = set()
        self._against_eager: list[Accuracy] = []
        # By method and output, over all calls.
        self._against_float: dict[tuple[str, str], Accuracy] = defaultdict(Accuracy)
        channel.tell(rules=RULES)

    def check(
        self, call: Call, result: Any, inputs_after: Sequence[Any] | None = None
    ) -> list[Difference]:
        """Judge the next call, and give what is wrong with it.

        `call` has the inputs as they were before. `inputs_after` has them flat, as the program left
        them; without it, they count as unchanged.
        """
        index = self._calls
        expected = self.eager.answer(index, call)
        original = self._float_model.answer(index, call) if self._float_model else {}
        self._calls += 1
        channel.tell(calls=self._calls)
        actual = answer_of(call, result, inputs_after or ())
        given = input_paths(values.inputs_of(call))
        paths, found, comparable = list(expected | actual), [], []
        for path in paths:
            # An input that only one side changed is, on the other, as it was given.
            sides = [
                answer.get(path, given.get(path, problems.ABSENT)) for answer in (actual, expected)
            ]
            if problem := problems.unlike(*sides):
                found.append(Difference(index, path, *problem))
            elif numbers.as_tensor(sides[0]) is not None:
                comparable.append(self._side_by_side(index, path, *map(numbers.as_tensor, sides)))
        for pair in self._widened(comparable, self._reruns):
            error = self._measure(pair, original.get(pair.path))
            if pair.wrong.any():
                # Beside a misplaced NaN, the rounding of other elements is no part of the fault.
                finite = pair.actual.isfinite() & pair.expected.isfinite()
                size = error if (pair.wrong & finite).any() else None
                found.append(
                    Difference(index, pair.path, *problems.wrong_elements(pair), size, pair)
                )
        if self._check and not found:
            results = map(_as_result, (actual, original or expected))
            if not self._check(*results):
                found.append(Difference(index, paths[0], FAILED_CHECK, "`check` returned false"))
        found.sort(key=lambda difference: paths.index(difference.output))
        self.differences += found
        # At once, since the next call may raise or crash.
        channel.tell(wrong_outputs=self._wrong_outputs())
        return found

    def finish(self) -> None:
        """Tell the host what was found. Raises Mismatch for the first difference."""
        if not self.differences:
            self._check_sqnr()
        powerless = None if self.differences else self.unseen or self._why_nothing_could_fail()
        channel.tell(
            max_error=self.max_error,
            sqnr=lowest_sqnr(self._against_eager),
            float_sqnr=lowest_sqnr(list(self._against_float.values())),
            vacuous=bool(powerless),
            wrong_outputs=self._wrong_outputs(),
        )
        for note in self._notes:
            channel.note(note)
        if powerless:
            channel.note(f"vacuous: {powerless}")
        if self.differences:
            self._tell_operators(self.differences[0])
            raise Mismatch(self.message(self.differences[0]))

    def message(self, difference: Difference) -> str:
        place = f"in output {difference.output} of call {difference.call + 1}"
        context = problems.call_context(self.eager.calls, difference.call)
        return f"{difference.problem} {place}{context}: {difference.details}"

    @property
    def max_error(self) -> float | None:
        errors = [accuracy.max_error for accuracy in self._against_eager if accuracy.count]
        errors += [d.max_error for d in self.differences if d.max_error is not None]
        return max(errors, default=None)

    def widest_allowance(self) -> float:
        """The most that a sound backend could move any float of any call."""
        reruns, widest = Reruns(self.eager, self.precision, self.quantized), 0.0
        for index, answer in enumerate(self.eager.answers):
            floats = [self._side_by_side(index, p, v, v) for p, v in answer.items() if is_float(v)]
            for pair in self._widened(floats, reruns, fully=True):
                widest = max(widest, numbers.largest_finite(pair.allowed))
        return widest

    def _wrong_outputs(self) -> list[dict[str, Any]]:
        return [
            {"call": d.call + 1, "output": d.output, "problem": d.problem, "max_error": d.max_error}
            for d in self.differences
        ]

    def _widened(
        self, outputs: list[OutputPair], reruns: Reruns, fully: bool = False
    ) -> list[OutputPair]:
        fixed = [pair for pair in outputs if self._has_tolerance(pair)]
        rest = [pair for pair in outputs if not self._has_tolerance(pair)]
        return fixed + spread.widened(rest, reruns, fully)

    def _has_tolerance(self, pair: OutputPair) -> bool:
        """The case's own tolerance is the last word on floats."""
        return bool(self.tolerance and pair.expected.is_floating_point())

    def _side_by_side(self, index: int, path: str, actual: Any, expected: Any) -> OutputPair:
        wide = numbers.widen(expected)
        if self.tolerance and wide.is_floating_point():
            allowed = spread.chosen(wide, self.tolerance)
        else:
            allowed = spread.last_digits(wide, expected.dtype, self.precision)
        return OutputPair(index, path, numbers.widen(actual), wide, allowed)

    def _measure(self, pair: OutputPair, unquantized: Any) -> float:
        """Add an output to the cell's metrics and notes, and give its largest error."""
        reasons = sorted(pair.reasons)
        if reasons:
            self._notes.append(f"output {pair.path} allows for {' and '.join(reasons)}")
        self.could_fail = self.could_fail or pair.could_fail
        if not self.could_fail and numbers.largest_finite(pair.expected.double().abs()):
            usual = "the case's tolerance" if self.tolerance else "rounding"
            self._swamped_by.update(reasons or [usual])
        # Another valid answer is no error.
        counted = pair.wrong if reasons else torch.ones_like(pair.wrong)
        accuracy = Accuracy()
        accuracy.add(pair.actual[counted], pair.expected[counted])
        self._against_eager.append(accuracy)
        original = numbers.counterpart(unquantized, pair.expected)
        if original is not None and pair.is_repeatable:
            method = self.eager.calls[pair.call].method
            self._against_float[method, pair.path].add(pair.actual, original)
        return accuracy.max_error

    def _check_sqnr(self) -> None:
        if self._check and self._min_sqnr is None:
            return
        floor = DEFAULT_MIN_SQNR if self._min_sqnr is None else self._min_sqnr
        for (method, path), accuracy in self._against_float.items():
            index = [call.method for call in self.eager.calls].index(method)
            is_discrete = _is_discrete(self.eager.answers[index].get(path))
            if accuracy.is_below(self._min_sqnr, is_discrete):
                details = f"SQNR against float is {accuracy.sqnr:.1f} dB, below {floor:g} dB"
                if is_discrete and self._min_sqnr is None:
                    details = f"{accuracy.equal} of {accuracy.count} values are the float model's"
                self.differences.append(Difference(index, path, RUINED, details))

    def _why_nothing_could_fail(self) -> str | None:
        if self.could_fail:
            return None
        if causes := " and ".join(sorted(self._swamped_by)):
            return f"{causes} could move each value by more than its size"
        return "eager's values are all zero, NaN or empty"

    def _tell_operators(self, first: Difference) -> None:
        reruns = Reruns(self.eager, self.precision, self.quantized)
        origin = reruns.origins(first.call).get(first.output)
        if origin and origin.operators:
            channel.tell(operator=graphs.few_operators(origin.operators))


def _as_result(answer: Answer) -> Any:
    """The one output, or all of them by path."""
    outputs = {path: value for path, value in answer.items() if not path.startswith("<input")}
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs


def _is_discrete(value: Any) -> bool:
    tensor = numbers.as_tensor(value)
    return tensor is not None and not numbers.widen(tensor).is_floating_point()
