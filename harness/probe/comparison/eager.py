"""Runs the calls in eager, on copies of the model and the inputs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from harness import Call
from harness.probe import compat, graphs, values
from harness.probe.comparison.operators import is_plain

# Output path -> value, and likewise for the inputs that the call changed.
Answer = dict[str, Any]


@contextlib.contextmanager
def inference() -> Iterator[None]:
    # The attention fast path zeroes padded positions, and export never takes it.
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def input_paths(inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
    return {f"<input{i}>": leaf for i, leaf in enumerate(inputs) if isinstance(leaf, torch.Tensor)}


def answer_of(call: Call, result: Any, inputs_after: Sequence[Any]) -> Answer:
    before = input_paths(values.inputs_of(call))
    return values.named_leaves(result) | {
        path: tensor
        for path, tensor in input_paths(inputs_after).items()
        if path in before and not values.same_tensor(tensor, before[path])
    }


def invoke(
    model: torch.nn.Module,
    call: Call,
    mode: Any = None,
    seen: Callable[[Answer], None] | None = None,
) -> Answer:
    """One call, under a dispatch `mode` if given. `seen` gets the very tensors that it made."""
    own = values.copy_call(call)
    method = model if call.method == "forward" else getattr(model, call.method)
    with inference(), contextlib.ExitStack() as contexts:
        if mode:
            contexts.enter_context(compat.without_dynamo())
            contexts.enter_context(mode)
        result = method(*own.args, **own.kwargs)
    answer = answer_of(call, result, values.inputs_of(own))
    if seen:
        seen(answer)
    # An output may be a view of state that the next call overwrites.
    return {
        path: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf
        for path, leaf in answer.items()
    }


class Eager:
    """A model's answers to calls that are made in order, so that its state is carried."""

    def __init__(
        self, new_model: Callable[[], torch.nn.Module], calls: Sequence[Call] = ()
    ) -> None:
        """`new_model` gives the model as it was before any call."""
        self.new_model = new_model
        self._restart(calls)

    @classmethod
    def of(cls, model: torch.nn.Module, calls: Sequence[Call] = ()) -> Eager:
        """From `model` as it is now. Only copies are ever called."""
        untouched = values.copy_model(model)
        return cls(lambda: values.copy_model(untouched), calls)

    def answer(self, index: int, call: Call) -> Answer:
        """To call number `index`, which is made now if it is the next."""
        if index == len(self.calls):
            state = torch.get_rng_state()
            self.answers.append(invoke(self._model, call))
            self.calls.append(call)
            self.random_states.append(state)
        return self.answers[index]

    def try_call(self, call: Call) -> bool:
        """Add `call` to the end, unless eager refuses it."""
        try:
            self.answer(len(self.calls), call)
        except Exception:
            # It may have changed the model's state before it failed.
            self._restart(self.calls)
            return False
        return True

    @property
    def is_quantized(self) -> bool:
        """Whether it is a graph with quantized operators, or has torchao's weights."""
        weights = (type(weight).__module__ for weight in self._model.parameters())
        traced = (m for m in self._model.modules() if isinstance(m, torch.fx.GraphModule))
        return any(name.startswith("torchao.") for name in weights) or any(
            graphs.is_quantized(set(graphs.operators_of(module))) for module in traced
        )

    def with_float_activations(self) -> Eager | None:
        """The nearest to the float model that a graph which came quantized can give."""
        if not (isinstance(self._model, torch.fx.GraphModule) and self.is_quantized):
            return None
        return Eager(lambda: graphs.with_float_activations(self.new_model()))

    @functools.cached_property
    def initial_state(self) -> dict[str, torch.Tensor]:
        """The parameters and buffers before any call."""
        return values.state_of(self.new_model())

    def mutated_buffers(self) -> set[str]:
        return self._mutated(self._model.named_buffers())

    def written(self) -> set[str]:
        """The parameters and buffers that a call wrote to, even if a later one restored them."""
        touched = {name for name, (t, version) in self._versions.items() if t._version != version}
        return touched | self._mutated(values.state_of(self._model).items())

    def _mutated(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> set[str]:
        return {
            name
            for name, tensor in tensors
            if is_plain(tensor)
            and not values.same_tensor(tensor, self.initial_state.get(name, tensor))
        }

    def _restart(self, calls: Sequence[Call]) -> None:
        self._model = self.new_model()
        self._versions = {
            name: (tensor, tensor._version)
            for name, tensor in values.state_of(self._model).items()
            if not tensor.is_inference()
        }
        self.calls: list[Call] = []
        self.answers: list[Answer] = []
        # Of torch's generator, before each call.
        self.random_states: list[torch.Tensor] = []
        for index, call in enumerate(calls):
            self.answer(index, call)
