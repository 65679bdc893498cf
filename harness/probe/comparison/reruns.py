"""Further runs of eager's calls, each on a model of its own so that each carries its own state."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import values
from harness.probe.comparison import rounding
from harness.probe.comparison.eager import Answer, Eager, invoke
from harness.probe.comparison.operators import is_plain
from harness.probe.comparison.origins import Origin, OriginTracker
from harness.probe.comparison.rounding import Noise
from harness.probe.comparison.variation import NoiseSizes, Variation

RUNS = 32


@dataclass(frozen=True)
class Rerun:
    """What a varied run of one call gave. See `Variation` for the last two."""

    answer: Answer
    reasons: frozenset[str] = frozenset()
    selected: bool = False


class Replica:
    """A copy of the model that makes eager's calls in its own way, as far as it is asked to."""

    def __init__(self, model: torch.nn.Module, make: Callable[[torch.nn.Module, int], Any]) -> None:
        self._model, self._make = model, make
        self._next: int | None = 0

    def at(self, call: int) -> Any:
        """What `make` gives for that call. None once it has raised, as the state is then lost."""
        if self._next is None:
            return None
        try:
            with torch.random.fork_rng(devices=[]):
                for index in range(self._next, call + 1):
                    result = self._make(self._model, index)
        except Exception:
            self._next = None
            return None
        self._next = call + 1
        return result


class Reruns:
    """Makes each run only when it is asked for. Calls are asked for in order, and once each."""

    def __init__(self, eager: Eager, precision: torch.dtype | None, quantized: bool) -> None:
        self._eager, self._precision, self._quantized = eager, precision, quantized
        self._sizes: dict[int, NoiseSizes] = defaultdict(dict)
        self._tracker = OriginTracker()
        self._replicas: dict[Hashable, Replica] = {}
        # The parameters and buffers that eager has written to, in this many calls.
        self._written: set[str] = set()
        self._calls_seen = 0

    def varied(self, call: int) -> Iterator[Rerun]:
        for run in range(RUNS):
            # An old torch refuses a dispatch mode in control flow, and a varied index may be out
            # of range. Then only the call's inputs and the weights are varied.
            for way in (self._vary_operators, self._vary_arguments):
                if rerun := self._at(call, (way, run), functools.partial(way, run)):
                    yield rerun
                    break

    def repeated(self, call: int) -> Answer:
        """Eager once more, with the same draws from torch's generator."""
        return self._at(call, "repeated", self._repeat) or {}

    def origins(self, call: int) -> dict[str, Origin]:
        return self._at(call, "tracked", self._track) or {}

    def _at(self, call: int, key: Hashable, make: Callable[[torch.nn.Module, int], Any]) -> Any:
        if self._calls_seen < len(self._eager.calls):
            self._calls_seen = len(self._eager.calls)
            if more := self._eager.written() - self._written:
                self._written |= more
                self._replicas.clear()
        if key not in self._replicas:
            self._replicas[key] = Replica(self._new_model(), make)
        return self._replicas[key].at(call)

    def _new_model(self) -> torch.nn.Module:
        """It shares the weights that eager left alone, so that many runs need little memory."""
        model = self._eager.new_model()
        for name, tensor in values.state_of(model).items():
            if is_plain(tensor) and name not in self._written:
                tensor.data = self._eager.initial_state[name].data
        return model

    def _vary_operators(self, run: int, model: torch.nn.Module, call: int) -> Rerun:
        seed = values.SEED + 1 + RUNS * call + run
        torch.default_generator.manual_seed(seed)
        mode = Variation(run, Noise(seed), self._sizes[call], self._precision, self._quantized)
        answer = invoke(model, self._eager.calls[call], mode)
        return Rerun(answer, frozenset(mode.reasons), mode.selected)

    def _vary_arguments(self, run: int, model: torch.nn.Module, call: int) -> Rerun:
        noise, given = Noise(RUNS * call + run), self._eager.calls[call]
        nudged = functools.partial(rounding.nudged, noise=noise, precision=self._precision)
        weights = {weight: weight.data for weight in model.parameters() if is_plain(weight)}
        for weight, data in weights.items():
            weight.data = nudged(data)
        args, kwargs = pytree.tree_map(nudged, (given.args, dict(given.kwargs)))
        answer = invoke(model, Call(args, kwargs, given.method))
        for weight, data in weights.items():
            weight.data = data
        return Rerun(answer)

    def _repeat(self, model: torch.nn.Module, call: int, *watching: Any) -> Answer:
        torch.set_rng_state(self._eager.random_states[call])
        return invoke(model, self._eager.calls[call], *watching)

    def _track(self, model: torch.nn.Module, call: int) -> dict[str, Origin]:
        origins: dict[str, Origin] = {}

        def seen(answer: Answer) -> None:
            origins.update({path: self._tracker.origin(value) for path, value in answer.items()})

        self._repeat(model, call, self._tracker, seen)
        return origins
