"""Follows a model through torch: export, `.module()`, saving, AOTInductor and torch.compile."""

from __future__ import annotations

import functools
import inspect
import traceback
import weakref
from dataclasses import dataclass, field
from typing import Any

import torch

from harness import Call
from harness.probe import compat, graphs, values
from harness.probe.scripts.importing import when_imported
from harness.probe.scripts.references import Reference, float_ends, stamp, stamp_of_all
from harness.probe.scripts.sessions import Artifact, Session, Unjudgeable
from harness.probe.scripts.watcher import ORIGIN, Observer, Steps, Watcher

_PACKAGE = "the AOTInductor package"


@dataclass
class _OpenState:
    """Of a callable whose weights the script can change. A change starts a new session."""

    at_first: dict[str, Any] = field(default_factory=dict)
    after_last_call: Any = None
    session: Session | None = None


class TorchHooks:
    """The observers of torch's functions."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._modules: weakref.WeakKeyDictionary[Any, _OpenState] = weakref.WeakKeyDictionary()
        self._packages: weakref.WeakKeyDictionary[Any, Session] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        patch = self._watcher.patch
        observers: dict[str, dict[str, Observer]] = {
            "torch.export": {"save": self._save, "load": self._load, "unflatten": self._module},
            "torch._export": {"aot_compile": self._export_library, "aot_load": self._load_package},
            "torch._inductor": {
                "aoti_compile_and_package aot_compile": self._package,
                "aoti_load_package": self._load_package,
            },
            "torch._inductor.package": {"load_package": self._load_package},
        }
        for home, exports in compat.EXPORT_FUNCTIONS.items():
            observers.setdefault(home, {})[" ".join(exports)] = self._export
        for home, functions in observers.items():
            for names, observer in functions.items():
                when_imported(home, functools.partial(patch, names=names, observer=observer))
        patch(torch.export.ExportedProgram, "module", self._module)
        patch(torch.export.ExportedProgram, "run_decompositions", self._transform)
        patch(torch.fx.GraphModule, "recompile", self._recompile)
        patch(torch, "compile", self._compile)

    def _export(self, *given: Any, **named: Any) -> Steps:
        named = dict(zip(("mod", "args", "kwargs"), given, strict=False)) | named
        example = Call(tuple(named["args"]), named.get("kwargs") or {})
        reference = self._watcher.take(named.get("mod", named.get("f")), example)
        program = yield None
        if self._watcher.stage == "run":
            self._watcher.stage = "export"
        self._watcher.tie(program, reference)
        if isinstance(program, torch.fx.GraphModule):
            self._follow(program)
        elif isinstance(program, torch.export.ExportedProgram):
            reference.program, reference.float_ends = program, float_ends(program)

    def _transform(self, program: Any, *_: Any, **__: Any) -> Steps:
        self._watcher.tie((yield None), self._watcher.origin(program))

    def _save(self, ep: Any, f: Any, **_: Any) -> Steps:
        yield None
        self._watcher.store(f, self._watcher.artifact_of("", self._as_it_is(ep)))

    def _load(self, f: Any, **_: Any) -> Steps:
        self._watcher.tie((yield None), self._watcher.find(f, "").references.get("forward"))

    def _as_it_is(self, program: Any) -> Reference | None:
        reference = self._watcher.origin(program)
        if reference is None or not (written := reference.written_since()):
            return reference
        is_module = isinstance(program, torch.nn.Module)
        state = (
            values.state_of(program) if is_module else {**program.constants, **program.state_dict}
        )
        self._watcher.references.append(reference.with_state(state, written))
        return self._watcher.references[-1]

    def _module(self, program: Any, *_: Any, **__: Any) -> Steps:
        module: Any = yield None
        module.meta = dict(getattr(module, "meta", {}))
        self._watcher.tie(module, self._watcher.origin(program))
        self._follow(module)
        self._state(module)

    def _recompile(self, module: Any) -> Steps:
        """An edit of a graph gives its module a new `forward`, and so does a copy."""
        yield None
        if hasattr(module, "_in_spec"):
            self._follow(module)

    def _follow(self, module: Any) -> None:
        kind, forwards = type(module), self._watcher.forwards
        if kind.forward not in forwards.get(kind, ()):
            forwards[kind] = kind.forward, self._watcher.watched(kind.forward, self._call_module)

    def _state(self, module: Any) -> _OpenState:
        if module not in self._modules:
            self._modules[module] = _OpenState(_stamps(module))
        return self._modules[module]

    def _call_module(self, module: Any, /, *args: Any, **kwargs: Any) -> Steps:
        is_calibrating = any("activation_post_process" in name for name in module._modules)
        if ORIGIN not in getattr(module, "meta", {}) or is_calibrating:
            return
        if (reference := self._watcher.origin(module)) is None:
            raise Unjudgeable(Artifact.untied)
        if _is_quantized(module) and not _is_quantized(reference.program):
            self._watcher.quantized_calls.setdefault(weakref.ref(module), self._watcher.site())
            return
        state, now = self._state(module), _stamps(module)
        if state.session is None or now != state.after_last_call:
            written = {name for name in now if now[name] != state.at_first.get(name)}
            reference = reference.with_state(
                values.state_of(module), written | reference.written_since()
            )
            noun, owner = "the exported module", self._watcher.owner
            state.session = Session(Artifact(noun, {"forward": reference}, owner))
        yield from self._watcher.calling(state.session, Call(args, kwargs))
        state.after_last_call = _stamps(module)

    def _export_library(self, f: Any, args: Any, kwargs: Any = None, **_: Any) -> Steps:
        reference = self._watcher.take(f, Call(tuple(args), kwargs or {}))
        self._store_package((yield None), reference)

    def _package(self, exported_program: Any, *_: Any, **__: Any) -> Steps:
        reference = self._as_it_is(exported_program)
        self._store_package((yield None), reference)

    def _store_package(self, file: Any, reference: Reference | None) -> None:
        self._watcher.stage = "lower"
        self._watcher.store(file, self._watcher.artifact_of(_PACKAGE, reference, is_flat=True))

    def _load_package(self, *given: Any, **named: Any) -> Steps:
        file = given[0] if given else named.get("path", named.get("so_path"))
        session = Session(self._watcher.find(file, _PACKAGE))
        loaded = yield None
        if inspect.isfunction(loaded):
            return self._watcher.watched(
                loaded, lambda *args, **kwargs: self._watcher.calling(session, Call(args, kwargs))
            )
        if not hasattr(type(loaded).__call__, "__wrapped__"):
            self._watcher.patch(type(loaded), "__call__", self._call_package)
            self._watcher.patch(type(loaded), "load_constants", self._load_constants)
        self._packages[loaded] = session
        return None

    def _call_package(self, loaded: Any, /, *args: Any, **kwargs: Any) -> Steps:
        session = self._packages.get(loaded) or Session(Artifact(_PACKAGE))
        yield from self._watcher.calling(session, Call(args, kwargs))

    def _load_constants(self, loaded: Any, *_: Any, **__: Any) -> Steps:
        self._packages[loaded] = Session(Artifact(_PACKAGE, untied="its constants were replaced"))
        yield None

    def _compile(self, model: Any = None, **_: Any) -> Steps:
        frames = traceback.walk_stack(inspect.currentframe())
        homes = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        caller = next(name for name in homes if not name.startswith("harness."))
        compiled = yield None
        # Eager's own `cond` and `flex_attention` compile.
        if caller.startswith("torch.") and caller != torch.nn.Module.__module__:
            return None
        if model is None:
            return self._watcher.watched(compiled, self._compile)
        observer = functools.partial(self._call_compiled, model, _OpenState())
        if not isinstance(compiled, torch.nn.Module):
            return self._watcher.watched(compiled, observer)
        compiled.forward = self._watcher.watched(compiled.forward, observer)
        return None

    def _call_compiled(self, model: Any, state: _OpenState, /, *args: Any, **kwargs: Any) -> Steps:
        """Compiling is lazy, and sees the model as it is at each call."""
        if state.session is None or state.after_last_call != stamp_of_all(model):
            reference = self._watcher.take(model)
            state.session = Session(self._watcher.artifact_of("the compiled function", reference))
        yield from self._watcher.calling(state.session, Call(args, kwargs))
        state.after_last_call = stamp_of_all(model)


def _stamps(module: Any) -> dict[str, Any]:
    return {name: stamp(tensor) for name, tensor in values.state_of(module).items()}


def _is_quantized(program: Any) -> bool:
    nodes = program.graph.nodes if program else ()
    return graphs.is_quantized([graphs.operator_name(node.target) or "" for node in nodes])
