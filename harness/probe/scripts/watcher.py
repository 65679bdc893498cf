"""Stands between a script and the functions that it calls, and only takes copies.

Eager runs when the script is over, so that it cannot draw the script's random numbers, print
among its lines or touch its variables.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import threading
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import channel, reads, values
from harness.probe.scripts.references import Modes, Reference, present_leaves
from harness.probe.scripts.sessions import (
    Artifact,
    CallSite,
    Invocation,
    Session,
    Unjudgeable,
    as_torch,
    same_leaves,
)

# A generator that takes a function's arguments. It yields once, for the function to run, and is
# sent the result. It may yield what is being used, and return another result.
Steps = Generator["Use | None", Any, Any]
Observer = Callable[..., Steps]

# In a graph module's `meta`, which upstream's passes and copies carry along: a reference's number.
ORIGIN = "harness_origin"
MOST_CALLS, MOST_BYTES = 1000, 2 * 10**9


@dataclass(frozen=True)
class Use:
    """A load of an artifact, or a call on it."""

    artifact: Artifact
    call: Call | None = None


class Watcher:
    """Keeps what a script exported, what it made of that, and each call on the result."""

    def __init__(self) -> None:
        self.references: list[Reference] = []
        # By the digest of their bytes.
        self.artifacts: dict[bytes, Artifact] = {}
        self.sessions: list[Session] = []
        self.errors: list[tuple[Exception, Use | None]] = []
        self.unjudged: dict[str, None] = {}
        # A quantized module -> where it was called. None once it is exported, and so is eager's.
        self.quantized_calls: dict[weakref.ref[Any], CallSite | None] = {}
        # The furthest that any program got, short of being called.
        self.stage = "run"
        # Whose passes a module may have been through.
        self.owner = "torch"
        self.is_over = False
        # Graph modules' classes, whose `forward` is watched except while upstream traces it.
        self.forwards: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()
        self._visits: Counter[tuple[Any, int]] = Counter()
        self._calls = self._bytes = 0
        self._thread = threading.local()

    def patch(self, owner: Any, names: str, observer: Observer) -> None:
        """Watch those of the functions in `names` that this version of `owner` has."""
        for name in names.split():
            if hasattr(owner, name):
                setattr(owner, name, self.watched(getattr(owner, name), observer))

    def watched(self, original: Any, observer: Observer) -> Any:
        """Only the outermost call is observed: what upstream calls on the way is its own affair."""

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling():
                return original(*args, **kwargs)
            is_outermost = not (self.is_over or getattr(self._thread, "is_inside", False))
            use = None
            try:
                if not is_outermost:
                    return original(*args, **kwargs)
                self._set_inside(True)
                steps = _started_lazily(observer, args, kwargs)
                use = self._advance(steps, None)
                result = original(*args, **kwargs)
                replacement = self._advance(steps, result)
                return result if replacement is None else replacement
            except Exception as error:
                if is_outermost:
                    self.errors.append((error, use))
                # Leaves this frame out of the traceback.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            finally:
                if is_outermost:
                    self._set_inside(False)

        return wrapper

    def _advance(self, steps: Steps, result: Any) -> Any:
        """No fault of an observer's reaches the script."""
        try:
            return steps.send(result)
        except StopIteration as end:
            return end.value
        except Exception as error:
            reason = str(error) if isinstance(error, Unjudgeable) else describe(error)
            self.leave_unjudged(f"the call at {self.site() or 'the end'}", reason)
            return None

    def _set_inside(self, is_inside: bool) -> None:
        self._thread.is_inside = is_inside
        for kind, (original, wrapper) in list(self.forwards.items()):
            if kind.forward in (original, wrapper):
                kind.forward = original if is_inside else wrapper

    def leave_unjudged(self, what: str, reason: str) -> None:
        self.unjudged[f"unjudged: {what}, since {reason}"] = None

    def site(self) -> CallSite | None:
        for frame, line in traceback.walk_stack(sys._getframe()):
            if reads.is_users(frame.f_code.co_filename):
                self._visits[place := (frame.f_code, frame.f_lasti)] += 1
                return CallSite(*place, line, self._visits[place])
        return None

    def take(self, model: Any, example: Call | None = None) -> Reference:
        """Copy the model before export or the script can change it."""
        self._spend(list(values.state_of(model).values()))
        try:
            self.references.append(reference := Reference(model, example))
        except Exception as error:
            raise Unjudgeable(f"the model cannot be copied ({describe(error)})") from error
        self._spend(reference.example and values.inputs_of(reference.example))
        if isinstance(model, torch.fx.GraphModule):
            self.quantized_calls[weakref.ref(model)] = None
        channel.tell(awaits_verdict=True)
        return reference

    def tie(self, program: Any, reference: Reference | None) -> None:
        """`program` is an exported program or a graph module."""
        _meta(program)[ORIGIN] = reference and self.references.index(reference)

    def origin(self, program: Any) -> Reference | None:
        number = _meta(program).get(ORIGIN)
        return None if number is None else self.references[number]

    def artifact_of(self, noun: str, reference: Reference | None, **traits: Any) -> Artifact:
        return Artifact(noun, {"forward": reference} if reference else {}, **traits)

    def store(self, source: Any, artifact: Artifact) -> None:
        """`source` is a path, bytes or a stream. Any copy of its bytes will be recognized."""
        if key := _digest(source):
            self.artifacts[key] = artifact

    def find(self, source: Any, noun: str) -> Artifact:
        return self.artifacts.get(_digest(source)) or Artifact(noun)

    def calling(self, session: Session, call: Call) -> Steps:
        """The steps for a call on a program."""
        artifact, inputs = session.artifact, values.inputs_of(call)
        if Modes.now().autocast != artifact.reference(call.method).modes.autocast:
            raise Unjudgeable("autocast is not as it was at the export")
        if _is_traced(inputs):
            raise Unjudgeable("it is made under a tracer or a dispatch mode")
        if self._calls >= MOST_CALLS:
            raise Unjudgeable(f"only {MOST_CALLS} different calls are kept")
        before, generator, site = values.copy_call(call), torch.get_rng_state(), self.site()
        result = yield Use(artifact, before)
        result = pytree.tree_map(_copied, result)
        after = [
            kept
            if not isinstance(leaf, torch.Tensor) or same_leaves([kept], [leaf])
            else _copied(leaf)
            for kept, leaf in zip(values.inputs_of(before), inputs, strict=True)
        ]
        for position in artifact.returned_inputs.get(call.method, ()):
            after[position], *result = result
        drew_from = None if torch.equal(generator, torch.get_rng_state()) else generator
        result = present_leaves(result) if artifact.is_flat else result
        self._add(session, Invocation(before, result, after, site, drew_from))

    def _add(self, session: Session, made: Invocation) -> None:
        earlier = session.invocations
        # A timing loop takes no memory.
        if len(earlier) > 1 and made.repeats(earlier[-1]) and made.repeats(earlier[-2]):
            made = earlier[-1]
        else:
            self._calls += 1
            self._spend([values.inputs_of(made.call), made.result])
        if not earlier:
            self.sessions.append(session)
        earlier.append(made)

    def _spend(self, tree: Any) -> None:
        weights = [list(values.state_of(leaf).values()) for leaf in pytree.tree_leaves(tree)]
        self._bytes += sum(t.numel() * t.element_size() for t in values.tensors_in([tree, weights]))
        if self._bytes > MOST_BYTES:
            raise Unjudgeable(f"only {MOST_BYTES // 10**9} GB of models and calls are kept")


def describe(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"


def finish(steps: Steps, result: Any) -> None:
    """For an observer that has to work out the result which other steps wait for."""
    with contextlib.suppress(StopIteration):
        steps.send(result)


def _started_lazily(observer: Observer, args: Any, kwargs: Any) -> Steps:
    """So that arguments which the observer does not take are a fault like any other of its."""
    return (yield from observer(*args, **kwargs))


def _meta(program: Any) -> dict[str, Any]:
    is_program = isinstance(program, torch.export.ExportedProgram)
    meta: dict[str, Any] = getattr(program.graph_module if is_program else program, "meta", {})
    return meta


def _copied(leaf: Any) -> Any:
    return leaf.detach().clone() if isinstance(leaf, torch.Tensor) else as_torch(leaf)


def _is_traced(inputs: list[Any]) -> bool:
    has_proxies = any(isinstance(leaf, torch.fx.Proxy) for leaf in inputs)
    return has_proxies or torch.jit.is_tracing() or torch._C._len_torch_dispatch_stack() > 0


def _digest(source: Any) -> bytes:
    """Empty if its bytes cannot be had without moving a stream."""
    if hasattr(source, "getvalue"):
        source = source.getvalue()
    elif hasattr(source, "name") and hasattr(source, "flush"):
        source.flush()
        source = source.name
    if isinstance(source, (str, os.PathLike)) and Path(source).is_file():
        source = Path(source).read_bytes()
    is_bytes = isinstance(source, (bytes, bytearray, memoryview))
    return hashlib.sha256(source).digest() if is_bytes else b""
