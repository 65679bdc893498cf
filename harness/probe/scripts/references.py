"""An untouched copy of what a script exports or compiles, to be called when the script is over."""

from __future__ import annotations

import contextlib
import copy
import dis
import functools
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import reads, values

_CHANGEABLE = (torch.Tensor, torch.nn.Module, MethodType, list, dict, set, SimpleNamespace)
_SAMPLED_ELEMENTS = 16


class Modes(NamedTuple):
    """The settings of torch that change what eager computes."""

    default_dtype: torch.dtype
    autocast: torch.dtype | None

    @classmethod
    def now(cls) -> Modes:
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        return cls(torch.get_default_dtype(), autocast)


class Reference:
    """A model or a function as it was at one moment, with its example call if it has one."""

    def __init__(self, model: Any, example: Call | None = None) -> None:
        self.example = example and values.copy_call(example)
        self.modes = Modes.now()
        self.untouched = values.copy_model(_Enclosed(model))
        # The script's own tensors, and what they were like.
        self.live = values.state_of(model)
        self._stamps = {name: stamp(tensor) for name, tensor in self.live.items()}
        # What export made of it, if it went through torch.export.
        self.program: Any = None
        self.float_ends = 0

    def written_since(self) -> set[str]:
        """A program shares these with its model, so the script's writes reach it too."""
        return {name for name, tensor in self.live.items() if stamp(tensor) != self._stamps[name]}

    def with_state(self, state: Mapping[str, torch.Tensor], names: set[str]) -> Reference:
        if not (names := names & state.keys() & self.live.keys()):
            return self
        changed = copy.copy(self)
        changed.untouched = values.copy_model(self.untouched)
        for name, tensor in values.state_of(changed.untouched.model).items():
            if name in names:
                tensor.data = state[name].detach().clone()
        return changed


class Methods(torch.nn.Module):  # type: ignore[misc]
    """Eager's side of a program. Buffers that its methods shared in the script are shared here."""

    def __init__(self, references: Mapping[str, Reference], is_flat: bool) -> None:
        super().__init__()
        self._references, self._is_flat = list(references.values()), is_flat
        self._parts = torch.nn.ModuleList(values.copy_model(r.untouched) for r in self._references)
        for index, name in enumerate(references):
            object.__setattr__(self, name, functools.partial(self._call, index))

    def _call(self, index: int, /, *args: Any, **kwargs: Any) -> Any:
        default_dtype, autocast = self._references[index].modes
        torch.set_default_dtype(default_dtype)
        with torch.autocast("cpu", autocast) if autocast else contextlib.nullcontext():
            result = self._parts[index](*args, **kwargs)
        if len(self._parts) > 1:
            self._share_buffers(index)
        return present_leaves(result) if self._is_flat else result

    def _share_buffers(self, index: int) -> None:
        own = values.state_of(self._parts[index].model)
        newest = {id(tensor): own[name] for name, tensor in self._references[index].live.items()}
        for reference, part in zip(self._references, self._parts, strict=True):
            for name, tensor in reference.live.items():
                if id(tensor) in newest and not isinstance(tensor, torch.nn.Parameter):
                    owner, _, attribute = name.rpartition(".")
                    setattr(part.model.get_submodule(owner), attribute, newest[id(tensor)])


def float_ends(program: Any) -> int:
    """How many of its inputs and outputs are floats: a pass may quantize those on purpose."""
    signature = program.graph_signature
    held = {node.name: node.meta.get("val") for node in program.graph.nodes}
    ends = [held.get(name) for name in (*signature.user_inputs, *signature.user_outputs)]
    return sum(tensor.is_floating_point() for tensor in values.tensors_in(ends))


def present_leaves(result: Any) -> list[Any]:
    """Runtimes differ in whether they return a None."""
    return [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]


def stamp(value: Any) -> Any:
    """Cheap, and different once the value has been changed."""
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, (bool, int, float, str)) else id(value)
    sample = None
    # A write through `.data` leaves the version as it is.
    if type(value.data) is torch.Tensor and value.is_cpu and value.layout is torch.strided:
        sample = repr(value.data.flatten()[:: value.numel() // _SAMPLED_ELEMENTS + 1].tolist())
    return id(value), None if value.is_inference() else value._version, sample


def stamp_of_all(model: Any) -> list[Any]:
    """Of all that a `Reference` to the model would copy."""
    enclosed = _Enclosed(model)
    attributes = [list(vars(module).values()) for module in enclosed.reached.modules()][1:]
    leaves = pytree.tree_leaves([enclosed.current(), attributes])
    return [Modes.now(), *map(stamp, leaves)]


class _OuterVariable:
    """A global, a closure's cell or a class's attribute, with the value that it had."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name
        self.value = self.get()

    def __deepcopy__(self, memo: dict[int, Any]) -> _OuterVariable:
        twin = copy.copy(self)
        is_array = hasattr(type(self.value), "__array__")
        if isinstance(self.value, _CHANGEABLE) or is_array or _is_users(type(self.value)):
            twin.value = copy.deepcopy(self.value, memo)
        return twin

    def get(self) -> Any:
        is_global = isinstance(self._owner, dict)
        return self._owner.get(self._name) if is_global else getattr(self._owner, self._name)

    def swap(self) -> None:
        other, self.value = self.value, self.get()
        if isinstance(self._owner, dict):
            self._owner[self._name] = other
        else:
            setattr(self._owner, self._name, other)


class _Enclosed(torch.nn.Module):  # type: ignore[misc]
    """A model with the variables that its code reads, which the script may go on to change."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.reached = torch.nn.ModuleList()
        self._variables: dict[tuple[int, str], _OuterVariable] = {}
        self._visit(model, set())

    def current(self) -> list[Any]:
        return [variable.get() for variable in self._variables.values()]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        for variable in self._variables.values():
            variable.swap()
        try:
            return self.model(*args, **kwargs)
        finally:
            for variable in self._variables.values():
                variable.swap()

    def _visit(self, value: Any, seen: set[int]) -> None:
        if id(value) in seen:
            return
        seen.add(id(value))
        parts: list[Any] = []
        if isinstance(value, torch.nn.Module):
            self.reached.append(value)
            parts = [type(value), *value.children(), *filter(callable, vars(value).values())]
        elif isinstance(value, MethodType):
            parts = [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            parts = [value.func, *value.args]
        elif isinstance(value, type) and _is_users(value):
            parts = [*value.__bases__, *vars(value).values()]
            if isinstance(vars(value).get("forward"), FunctionType):
                self._keep(value, "forward")
        elif isinstance(value, FunctionType):
            parts = [getattr(value, "__wrapped__", None)]
            if reads.is_users(value.__code__.co_filename):
                parts += [self._keep(*place) for place in _variables_of(value)]
        for part in parts:
            self._visit(part, seen)

    def _keep(self, owner: Any, name: str) -> Any:
        return self._variables.setdefault((id(owner), name), _OuterVariable(owner, name)).value


def _variables_of(function: FunctionType) -> Iterator[tuple[Any, str]]:
    for name in _globals_read(function.__code__):
        if name in function.__globals__:
            yield function.__globals__, name
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            _ = cell.cell_contents
            yield cell, "cell_contents"


@functools.cache
def _globals_read(code: CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names + [name for part in inner for name in _globals_read(part)]


def _is_users(kind: type) -> bool:
    return reads.is_users(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
