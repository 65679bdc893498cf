"""Makes a case for the harness's own recipes: of what a script exports, or of a saved program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness import Call, Case
from harness.probe import channel, compat, old_files, reads, sizes, values
from harness.probe.failures import CaseError
from harness.probe.scripts.running import run
from harness.probe.trial import KEEP_MODE

Builders = dict[str, Callable[[], Case]]


class _Captured(BaseException):
    """Ends the script. Not an Exception, so that its `except Exception` lets it through."""


def count_exports(**script: Any) -> None:
    """Tells the count as it grows, since the script may well crash later."""
    numbers = itertools.count(1)

    def count(_given: dict[str, Any]) -> None:
        channel.tell(exports=next(numbers))

    with _observing_export(count):
        run(**script)


def capture(number: int, case: str, **script: Any) -> Builders:
    """Run the script up to its export of that `number`, from 1."""
    seen: list[Case | None] = []

    def take(given: dict[str, Any]) -> None:
        seen.append(_case_from(given) if len(seen) + 1 == number else None)
        if len(seen) >= number:
            raise _Captured

    try:
        with _observing_export(take):
            run(**script)
    except BaseException:
        if len(seen) < number:
            raise
    captured = seen[number - 1] if len(seen) >= number else None
    if captured is None:
        raise CaseError(f"this time the script ended before export {number}")
    channel.note("uses the harness's recipe on the model and inputs that the script exports")
    return {case: lambda: captured}


def saved_program(path: str, case: str) -> Builders:
    def build() -> Case:
        program = torch.export.load(path)
        if not program.example_inputs:
            raise CaseError("the file holds no example inputs")
        args, kwargs = program.example_inputs
        shapes = _dynamic_shapes_of(program, Call(tuple(args), kwargs))
        return Case(program.module(), tuple(args), kwargs=kwargs, dynamic_shapes=shapes)

    return {case: build}


def old_file(path: str, case: str) -> Builders:
    return {case: lambda: old_files.as_case(Path(path))}


def _dynamic_shapes_of(program: Any, example: Call) -> Any:
    leaves = values.inputs_of(example)
    shapes = torch.export.ShapesCollection()

    @functools.cache
    def dimension(symbol: Any) -> Any:
        bounds = program.range_constraints[symbol]
        upper = int(bounds.upper) if bounds.upper < 2**31 else None
        return torch.export.Dim(str(symbol), min=int(bounds.lower), max=upper)

    found = False
    for index, shape in sizes.symbolic_shapes(program, leaves).items():
        dynamic = {}
        for dim, size in enumerate(shape):
            if line := sizes.as_line(size):
                symbol, slope, offset = line
                dynamic[dim] = (
                    dimension(symbol)
                    if (slope, offset) == (1, 0)
                    else slope * dimension(symbol) + offset
                )
        if dynamic:
            shapes[leaves[index]], found = dynamic, True
    return shapes if found else None


def _case_from(given: dict[str, Any]) -> Case:
    model, args = list(given.values())[:2]
    original = Call(tuple(args), given.get("kwargs") or {})
    example = values.copy_call(original)
    stateful = isinstance(model, torch.nn.Module) and any(True for _ in model.buffers())
    # Read now: leaving the script's `with` blocks is about to undo them.
    grad = torch.is_grad_enabled()
    return Case(
        model,
        example.args,
        kwargs=example.kwargs,
        dynamic_shapes=sizes.by_position(given.get("dynamic_shapes"), model, original),
        strict=given.get("strict", False),
        options={KEEP_MODE: True},
        # State that is lost between calls shows only in a second one.
        then=[example] if stateful else [],
        export_context=functools.partial(_as_exported, grad, compat.export_settings()),
    )


@contextlib.contextmanager
def _as_exported(grad: bool, settings: dict[Any, dict[str, Any]]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(grad))
        for config, chosen in settings.items():
            stack.enter_context(
                config.patch({k: v for k, v in chosen.items() if getattr(config, k) != v})
            )
        yield


@contextlib.contextmanager
def _observing_export(observe: Callable[[dict[str, Any]], None]) -> Iterator[None]:
    """Calls `observe` with the arguments of each export that the user's own code asks for."""

    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if reads.is_users(sys._getframe(1).f_code.co_filename):
                observe(dict(inspect.signature(original).bind(*args, **kwargs).arguments))
            return original(*args, **kwargs)

        return wrapper

    pairs = [(original, wrap(original)) for original in compat.export_functions()]
    for original, wrapper in pairs:
        _rebind(original, wrapper)
    try:
        yield
    finally:
        for original, wrapper in pairs:
            _rebind(wrapper, original)


def _rebind(old: Any, new: Any) -> None:
    """In every module, since `from torch.export import export` makes a reference of its own."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            names = vars(module)
            names.update({name: new for name, value in names.items() if value is old})
