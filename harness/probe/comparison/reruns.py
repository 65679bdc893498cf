"""Further runs of eager's calls, each on a model of its own so that each carries its own state."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from harness.probe import values
from harness.probe.comparison.eager import Answer, Eager, invoke
from harness.probe.comparison.operators import is_plain
from harness.probe.comparison.origins import Origin, OriginTracker
from harness.probe.comparison.variation import NoiseSizes, Variation

RUNS = 32


@dataclass(frozen=True)
class Rerun:
    """What a further run of one call gave. Its answer is empty if it raised."""

    answer: Answer = field(default_factory=dict)
    # Of a varied run: see `Variation`.
    reasons: frozenset[str] = frozenset()
    selected: bool = False
    # Of the plain run.
    origins: dict[str, Origin] = field(default_factory=dict)


class Reruns:
    """Makes each run only when it is asked for. Calls must be asked for in order."""

    def __init__(self, eager: Eager, precision: torch.dtype | None, quantized: bool) -> None:
        self._eager, self._precision, self._quantized = eager, precision, quantized
        self._sizes: dict[int, NoiseSizes] = defaultdict(dict)
        self._tracker = OriginTracker()
        # A varied run's number, or None for the plain run -> its model, and its latest call.
        self._latest: dict[int | None, tuple[torch.nn.Module, int, Rerun]] = {}
        # The parameters that eager has written to, in this many calls.
        self._own_weights: set[str] = set()
        self._calls_seen = 0

    def varied(self, call: int) -> Iterator[Rerun]:
        for run in range(RUNS):
            yield self._up_to(call, run)

    def plain(self, call: int) -> Rerun:
        """With eager's own rounding and draws."""
        return self._up_to(call, None)

    def _up_to(self, call: int, run: int | None) -> Rerun:
        if self._calls_seen < len(self._eager.calls):
            self._calls_seen = len(self._eager.calls)
            if mutated := self._eager.mutated_parameters() - self._own_weights:
                self._own_weights |= mutated
                self._latest.clear()
        model, done, rerun = self._latest.get(run) or (self._new_model(), -1, Rerun())
        for index in range(done + 1, call + 1):
            rerun = Rerun()
            # A varied value can be an index out of range, and an old torch refuses a dispatch mode
            # in control flow. A run that is lost only narrows what is allowed.
            with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]):
                rerun = self._plain(model, index) if run is None else self._vary(model, index, run)
        self._latest[run] = model, call, rerun
        return rerun

    def _vary(self, model: torch.nn.Module, call: int, run: int) -> Rerun:
        torch.default_generator.manual_seed(values.SEED + 1 + RUNS * call + run)
        mode = Variation(run, call, self._sizes[call], self._precision, self._quantized)
        answer = invoke(model, self._eager.calls[call], mode)
        return Rerun(answer, frozenset(mode.reasons), mode.selected)

    def _plain(self, model: torch.nn.Module, call: int) -> Rerun:
        origins: dict[str, Origin] = {}

        def seen(answer: Answer) -> None:
            origins.update({path: self._tracker.origin(value) for path, value in answer.items()})

        torch.set_rng_state(self._eager.random_states[call])
        return Rerun(invoke(model, self._eager.calls[call], self._tracker, seen), origins=origins)

    def _new_model(self) -> torch.nn.Module:
        """It shares the weights that eager left alone, so that many runs need little memory."""
        model = self._eager.new_model()
        for name, weight in model.named_parameters():
            if is_plain(weight) and name not in self._own_weights:
                weight.data = self._eager.initial_state[name].data
        return model
