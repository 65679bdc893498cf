"""Follows a model through either ONNX exporter, to its program or a session of ONNX Runtime."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from harness import Call
from harness.probe.scripts.importing import when_imported
from harness.probe.scripts.sessions import Artifact, Session, Unjudgeable, as_torch
from harness.probe.scripts.watcher import Steps, Use, Watcher, finish

_NOUN = "the ONNX program"


class OnnxHooks:
    """The observers of `torch.onnx` and `onnxruntime`."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        # By ONNXProgram or InferenceSession.
        self._sessions: weakref.WeakKeyDictionary[Any, Session] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        when_imported("torch.onnx", self._watch_exporter)
        when_imported("onnxruntime", self._watch_runtime)

    def _watch_exporter(self, module: Any) -> None:
        self._watcher.patch(module, "export", self._export)
        self._watcher.patch(module, "dynamo_export", self._dynamo_export)

    def _watch_runtime(self, module: Any) -> None:
        self._watcher.patch(module.InferenceSession, "__init__", self._open)
        self._watcher.patch(module.InferenceSession, "run", self._run)
        self._watcher.patch(
            module.InferenceSession, "run_with_iobinding run_with_ort_values", self._run_otherwise
        )

    def _export(self, model: Any, args: Any = (), f: Any = None, *_: Any, **options: Any) -> Steps:
        args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        example = Call(args, options.get("kwargs") or {})
        is_exported = isinstance(model, torch.export.ExportedProgram)
        reference = (
            self._watcher.origin(model) if is_exported else self._watcher.take(model, example)
        )
        program = yield None
        self._watcher.stage = "lower"
        artifact = self._watcher.artifact_of(_NOUN, reference, is_flat=True, can_write_inputs=False)
        self._watcher.store(f, artifact)
        if program is not None:
            self._follow(program, artifact)
        elif reference and reference.example:
            # The TorchScript exporter has conventions of its own.
            if getattr(options.get("training"), "name", "EVAL") == "EVAL":
                reference.untouched.eval()
            if args and isinstance(args[-1], dict):
                *positional, named = reference.example.args
                reference.example = Call(tuple(positional), named)

    def _dynamo_export(self, model: Any, /, *args: Any, **kwargs: Any) -> Steps:
        kwargs.pop("export_options", None)
        return self._export(model, args, kwargs=kwargs)

    def _follow(self, program: Any, artifact: Artifact) -> None:
        if not hasattr(type(program).__call__, "__wrapped__"):
            self._watcher.patch(type(program), "__call__", self._call)
            self._watcher.patch(type(program), "save", self._save)
        self._sessions[program] = Session(artifact)

    def _session(self, owner: Any) -> Session:
        return self._sessions.get(owner) or Session(Artifact(_NOUN))

    def _call(self, program: Any, /, *args: Any, **kwargs: Any) -> Steps:
        return self._watcher.calling(self._session(program), Call(args, kwargs))

    def _save(self, program: Any, destination: Any, **_: Any) -> Steps:
        yield None
        self._watcher.store(destination, self._session(program).artifact)

    def _open(self, runner: Any, path_or_bytes: Any, *_: Any, **__: Any) -> Steps:
        if isinstance(path_or_bytes, bytes):
            for owner, session in list(self._sessions.items()):
                if hasattr(type(owner), "model_proto"):
                    self._watcher.store(owner.model_proto.SerializeToString(), session.artifact)
        self._sessions[runner] = Session(self._watcher.find(path_or_bytes, _NOUN))
        yield Use(self._sessions[runner].artifact)

    def _run(self, runner: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> Steps:
        session, names = self._session(runner), [output.name for output in runner.get_outputs()]
        asked = list(output_names or names)
        if set(asked) != set(names):
            raise Unjudgeable("it asks for only some of the outputs")
        inputs = [as_torch(input_feed[one.name]) for one in runner.get_inputs()]
        steps = self._watcher.calling(session, session.artifact.unflatten("forward", inputs))
        outputs = yield next(steps)
        finish(steps, [outputs[asked.index(name)] for name in names])

    def _run_otherwise(self, *_: Any, **__: Any) -> Steps:
        yield None
        raise Unjudgeable("only `run` of an ONNX Runtime session is followed")
