"""Follows a program through lowering to a `.pte`, and into each spelling of the runtime.

`executorch.runtime` is a thin layer over the bindings in every release, so those are watched.
"""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from harness.probe import channel, graphs
from harness.probe.runtime import MethodLayout
from harness.probe.scripts.importing import when_imported
from harness.probe.scripts.references import Reference, float_ends
from harness.probe.scripts.sessions import Artifact, CallSite, Session, Unjudgeable, as_torch
from harness.probe.scripts.watcher import Steps, Use, Watcher, finish

_NOUN = "the ExecuTorch program"


@dataclass(eq=False)
class PteArtifact(Artifact):
    """A `.pte` that the script made. The file is a copy, so the script's buffer can be freed."""

    file: Path = Path()
    made_at: CallSite | None = None
    lowered: dict[str, Any] = field(default_factory=dict)
    backends: set[str] = field(default_factory=set)
    operators: set[str] = field(default_factory=set)
    has_weights_elsewhere: bool = False


class ExecuTorchHooks:
    """The observers of executorch's functions."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        # By the id of the runtime's object: holding on to one could hide a use after free.
        self._sessions: dict[int, Session] = {}
        self._method_names: dict[int, str] = {}
        self._loaded_methods: dict[Session, set[str]] = {}
        self._inputs: dict[int, Any] = {}

    def install(self) -> None:
        patch = self._watcher.patch
        when_imported("executorch.exir.program._program", self._watch_lowering)
        when_imported("executorch.extension.pybindings.portable_lib", self._watch_runtime)
        when_imported(
            "executorch.exir.backend.backend_api",
            lambda module: patch(module, "to_backend", self._lower),
        )
        when_imported(
            "executorch.exir.lowered_backend_module",
            lambda module: patch(module.LoweredBackendModule, "buffer", self._serialize_module),
        )

    def _watch_lowering(self, module: Any) -> None:
        self._watcher.patch(module, "to_edge to_edge_transform_and_lower", self._lower)
        self._watcher.patch(module.EdgeProgramManager, "transform to_backend", self._lower)
        self._watcher.patch(module.EdgeProgramManager, "to_executorch", self._serialize)

    def _watch_runtime(self, module: Any) -> None:
        patch = self._watcher.patch
        patch(module, " ".join(name for name in vars(module) if name[:6] == "_load_"), self._load)
        patch(module.ExecuTorchModule, "__call__ forward", self._forward)
        patch(module.ExecuTorchModule, "run_method", self._run_method)
        patch(module.ExecuTorchModule, "plan_execute", self._plan_execute)
        patch(getattr(module, "ExecuTorchProgram", None), "load_method", self._load_method)
        method = getattr(module, "ExecuTorchMethod", None)
        patch(method, "__call__ call", self._call)
        patch(method, "set_inputs", self._set_inputs)
        patch(method, "execute", self._execute)

    def _lower(self, *given: Any, **named: Any) -> Steps:
        """Not every pass keeps a graph's `meta`, so its origin is carried over by method."""
        sources = next(filter(None, map(_programs, [*given, *named.values()])), {})
        origins = {name: self._watcher.origin(program) for name, program in sources.items()}
        lowered = yield None
        self._watcher.stage, self._watcher.owner = "lower", "executorch"
        for name, program in _programs(lowered).items():
            self._watcher.tie(program, origins.get(name))

    def _serialize(self, edge: Any, *_: Any, **__: Any) -> Steps:
        artifact = self._new_artifact(_programs(edge))
        for name, value in (edge._config_methods or {}).items():
            artifact.references[name] = Reference(functools.partial(lambda same: same, value))
        manager = yield None
        with artifact.file.open("wb") as stream:
            manager.write_to_file(stream)
        for plan in manager.executorch_program.execution_plan:
            artifact.backends |= {delegate.id for delegate in plan.delegates}
            artifact.operators |= {operator.name for operator in plan.operators}
        artifact.has_weights_elsewhere = bool(getattr(manager, "_tensor_data", None))
        self._store(artifact)

    def _serialize_module(self, module: Any, *_: Any, **__: Any) -> Steps:
        artifact = self._new_artifact(_programs(module))
        artifact.file.write_bytes((yield None))
        artifact.backends = {module.backend_id}
        self._store(artifact)

    def _new_artifact(self, programs: dict[str, Any]) -> PteArtifact:
        file = Path(tempfile.mkdtemp(), "program.pte")
        artifact = PteArtifact(
            _NOUN,
            owner="executorch",
            is_flat=True,
            file=file,
            made_at=self._watcher.site(),
            lowered=programs,
        )
        for name, program in programs.items():
            if (reference := self._watcher.origin(program)) is None:
                continue
            if reference.program and float_ends(program) != reference.float_ends:
                artifact.untied = "a pass changed its inputs or outputs"
            else:
                artifact.references[name] = reference
                artifact.returned_inputs[name] = MethodLayout.of(program).mutated
        channel.tell(**graphs.delegation(programs))
        return artifact

    def _store(self, artifact: PteArtifact) -> None:
        artifact.precision = torch.float16 if "CoreMLBackend" in artifact.backends else None
        channel.tell(pte_size=artifact.file.stat().st_size)
        self._watcher.store(artifact.file, artifact)

    def _load(self, *given: Any, **named: Any) -> Steps:
        source = given[0] if given else named.get("path", named.get("buffer"))
        artifact = self._watcher.find(source, _NOUN)
        self._sessions[id((yield Use(artifact)))] = Session(artifact)

    def _load_method(self, program: Any, method_name: str, *_: Any, **__: Any) -> Steps:
        session = self._session(program)
        if method_name in self._loaded_methods.get(session, ()):
            # Loaded again, it starts from the first state.
            session = self._sessions[id(program)] = Session(session.artifact)
        method = yield Use(session.artifact)
        self._loaded_methods.setdefault(session, set()).add(method_name)
        self._sessions[id(method)], self._method_names[id(method)] = session, method_name

    def _session(self, loaded: Any) -> Session:
        return self._sessions.get(id(loaded)) or Session(Artifact(_NOUN))

    def _run_method(
        self, loaded: Any, method_name: str, inputs: Any = (), *_: Any, **__: Any
    ) -> Steps:
        session = self._session(loaded)
        flat = list(map(as_torch, inputs if isinstance(inputs, Sequence) else [inputs]))
        yield from self._watcher.calling(session, session.artifact.unflatten(method_name, flat))

    def _forward(self, module: Any, inputs: Any = (), *_: Any, **__: Any) -> Steps:
        return self._run_method(module, "forward", inputs)

    def _call(self, method: Any, inputs: Any = (), *_: Any, **__: Any) -> Steps:
        return self._run_method(method, self._method_names.get(id(method), ""), inputs)

    def _set_inputs(self, method: Any, inputs: Any) -> Steps:
        self._inputs[id(method)] = inputs
        yield None

    def _execute(self, method: Any) -> Steps:
        steps = self._call(method, self._inputs.get(id(method), ()))
        yield next(steps)
        finish(steps, method.get_outputs())

    def _plan_execute(self, *_: Any, **__: Any) -> Steps:
        yield None
        raise Unjudgeable("its inputs are not given in Python")


def _programs(value: Any) -> dict[str, Any]:
    """Method -> program, from any of the forms in which lowering takes and gives them."""
    value = getattr(value, "original_module", value)
    if isinstance(value, torch.export.ExportedProgram):
        return {"forward": value}
    if hasattr(value, "methods") and hasattr(value, "exported_program"):
        return {name: value.exported_program(name) for name in sorted(value.methods)}
    items = value.items() if isinstance(value, Mapping) else ()
    return {name: one for name, one in items if isinstance(one, torch.export.ExportedProgram)}
