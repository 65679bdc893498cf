"""Catches slips in a case or a flow that would else be ignored, or blamed on the stack."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable

from harness import Case, Tolerance
from harness.probe.failures import CaseError


def check_case(case: Case) -> None:
    for number, call in enumerate(case.calls, 1):
        if not isinstance(call.args, tuple):
            raise CaseError(
                f"the inputs of call {number} are a {type(call.args).__name__}: "
                "write a tuple, as in (x,)"
            )
    check_tolerance(case.tolerance)
    if not isinstance(case.min_sqnr, int | float | None):
        raise CaseError(f"min_sqnr is {case.min_sqnr!r}: write a number of decibels")
    if case.check is not None and not callable(case.check):
        raise CaseError(f"check is {case.check!r}: write a function of two results")
    for method, shapes in {"forward": case.dynamic_shapes, **case.method_dynamic_shapes}.items():
        example = next((call for call in case.calls if call.method == method), None)
        if example is None:
            raise CaseError(f"method_dynamic_shapes has {method!r}, but no call is to that method")
        if isinstance(shapes, dict):
            inputs = [*inspect.signature(getattr(case.model, method)).parameters, *example.kwargs]
            for name in shapes.keys() - inputs:
                takes = ", ".join(inputs)
                raise CaseError(f"dynamic_shapes has {name!r}, but {method} takes {takes}")
    try:
        with case.export_context():
            pass
    except TypeError as error:
        raise CaseError(f"export_context is not a function like torch.no_grad: {error}") from None


def check_tolerance(tolerance: object) -> None:
    if not isinstance(tolerance, Tolerance | None):
        raise CaseError(f"the tolerance is {tolerance!r}: write Tolerance(atol=..., rtol=...)")


def check_options(case: Case, flow: type) -> None:
    """The case may have options for other flows too, so only near misses are refused."""
    names = [name for base in flow.__mro__ for name in vars(base).get("option_names", ())]
    for option in case.options:
        if meant := _misspelt(str(option), names):
            raise CaseError(f"the flow reads no option {option!r}; write {meant!r}")


def check_flow(flow: type) -> None:
    """A method that is nearly a hook's name, and that the flow itself never calls."""
    built_in = [base for base in flow.__mro__ if base.__module__.startswith("harness.")]
    hooks = {name for base in built_in for name in vars(base)}
    own = [item for base in flow.__mro__ if base not in built_in for item in vars(base).items()]
    methods = {name: value for name, value in own if inspect.isfunction(value)}
    called = {name for method in methods.values() for name in method.__code__.co_names}
    for name in methods.keys() - called - hooks:
        if meant := _misspelt(name, hooks - methods.keys()):
            raise CaseError(f"{flow.__name__}.{name} is never called; the hook is {meant}")


def _misspelt(name: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.8)
    return close[0] if close and close[0] != name else None
