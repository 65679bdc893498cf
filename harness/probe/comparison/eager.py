"""Runs the calls in eager, on copies of the model and the inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from harness import Call
from harness.probe import values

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
    with inference(), mode or contextlib.nullcontext():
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
    """Eager's answers to a list of calls, made in order on one model."""

    def __init__(self, new_model: Callable[[], torch.nn.Module], calls: Sequence[Call]) -> None:
        self.new_model = new_model
        self.calls = list(calls)
        self._replay()

    def try_call(self, call: Call) -> bool:
        """Add `call` to the end, unless eager refuses it."""
        try:
            self.answers.append(invoke(self._model, call))
        except Exception:
            # It may have changed the model's state before it failed.
            self._replay()
            return False
        self.calls.append(call)
        return True

    def mutated_buffers(self) -> set[str]:
        initial = dict(self.new_model().named_buffers())
        return {
            name
            for name, buffer in self._model.named_buffers()
            if name in initial and not values.same_tensor(buffer, initial[name])
        }

    def _replay(self) -> None:
        self._model = self.new_model()
        self.answers = [invoke(self._model, call) for call in self.calls]
