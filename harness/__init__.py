"""What a case file imports. Standard library only, because case files run inside stacks."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar, overload

__all__ = ["Call", "Case", "PteCase", "Tolerance", "case"]

_Builder = TypeVar("_Builder", bound=Callable[..., "Case | PteCase"])


@dataclass(frozen=True)
class Call:
    """A call with keyword inputs, or to a method other than `forward`."""

    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    method: str = "forward"


@dataclass(frozen=True)
class Tolerance:
    """Replaces the measured float tolerance with `atol + rtol * abs(expected)`."""

    atol: float = 0.0
    rtol: float = 0.0


@dataclass(frozen=True)
class Case:
    """A model, its calls and its export options."""

    model: Any
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    dynamic_shapes: Any = None
    # The same for methods other than `forward`, by name.
    method_dynamic_shapes: Mapping[str, Any] = field(default_factory=dict)
    strict: bool = False
    # Further calls, in order. The first call to another method is that method's example.
    then: Sequence[tuple[Any, ...] | Call] = ()
    export_context: Callable[[], AbstractContextManager[Any]] = nullcontext
    # Read by flows, for instance {"coreml_target": "iOS18"}.
    options: Mapping[str, Any] = field(default_factory=dict)
    tolerance: Tolerance | None = None
    # For a quantized model: the least SQNR against the float one, in decibels. The default is 12.
    min_sqnr: float | None = None
    # Takes the program's result and the float model's, and says whether they agree well enough.
    # It replaces the default `min_sqnr`.
    check: Callable[[Any, Any], Any] | None = None

    @property
    def calls(self) -> list[Call]:
        """The example call, then the further ones."""
        further = [call if isinstance(call, Call) else Call(call) for call in self.then]
        return [Call(self.args, self.kwargs), *further]


@dataclass(frozen=True)
class PteCase:
    """A program that was made elsewhere, for the flow `pte`. Paths start at the case's file."""

    file: str | os.PathLike[str]
    # In order. Without any, each method is called on seeded inputs.
    calls: Sequence[tuple[Any, ...] | Call] = ()
    _: KW_ONLY
    # What each call should give. Without them, an older runtime is the reference.
    outputs: Sequence[Any] | None = None
    # Its `.ptd` files. Without any, those beside it are used if it needs them.
    data: Sequence[str | os.PathLike[str]] = ()
    tolerance: Tolerance | None = None


# Module name -> (builder, options) for each use of `case` written in that module.
_declared: dict[str, list[tuple[Callable[..., Any], dict[str, Any]]]] = {}


@overload
def case(builder: _Builder, /) -> _Builder: ...


@overload
def case(
    *,
    name: str = ...,
    variants: Sequence[str] = ...,
    flows: Sequence[str] = ...,
    tags: Sequence[str] = ...,
    issue: str = ...,
    requires: Sequence[str] = ...,
    needs: Sequence[str] = ...,
    env: Sequence[str] = ...,
    timeout: float = ...,
    measure: bool = ...,
    budget: Mapping[str, float] = ...,
    identity: str = ...,
) -> Callable[[_Builder], _Builder]: ...


def case(builder: Any = None, /, **options: Any) -> Any:
    """Declare a function that returns a `Case`. Stack it to give variants different options.

    name: defaults to the function's name.
    variants: one case `name[variant]` for each; the function is called with the variant.
    flows: defaults to portable, xnnpack and coreml.
    tags: words for `-k` and `--tag`.
    issue: the upstream report, as `owner/repo#123` or a URL.
    requires: packages to add to the stack: requirements, or paths relative to the case file.
    needs: versions that the stack must have, such as `executorch>=1.0`; else it is skipped.
    env: names of the host's environment variables that the case may see.
    timeout: seconds allowed for one cell.
    measure: always measure its latency and memory, as `--measure` does.
    budget: limits on its metrics, such as {"pte_size": 12e6, "latency_ms": 30}.
    identity: for generated cases: what the case is (operator, arguments, input values). It
        stands in for the file's source in deciding whether the case was edited.
    """
    # The caller's module, not the builder's: a file that imports another does not own its cases.
    module = sys._getframe(1).f_globals["__name__"]

    def declare(function: _Builder) -> _Builder:
        _declared.setdefault(module, []).append((function, options))
        return function

    return declare if builder is None else declare(builder)
