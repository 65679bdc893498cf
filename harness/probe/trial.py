"""A case that has been built and run in eager, ready for any flow."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from harness import Call, Case, PteCase
from harness.probe import channel, compat, graphs, mistakes, sizes, values
from harness.probe.comparison import Eager, Judge
from harness.probe.comparison.eager import invoke
from harness.probe.failures import CaseError

Programs = dict[str, "torch.export.ExportedProgram"]
# An option for a script's model, which stays in the mode that the script exported it in.
KEEP_MODE = "keep_mode"


class Trial:
    """One case, with eager's answers to its calls and its exported programs."""

    def __init__(self, builder: Callable[[], Case]) -> None:
        channel.enter("build")
        self.case = _build(builder)
        calls = [values.copy_call(call) for call in self.case.calls]
        weights = [*self.case.model.parameters(), *self.case.model.buffers()]
        channel.tell(
            seed=values.SEED,
            inputs_digest=values.digest(leaf for c in calls for leaf in values.inputs_of(c)),
            weights_digest=values.digest(weights),
        )
        channel.enter("eager")
        self.eager = Eager(_copier(self.case.model, builder), calls)
        # Only a later call shows what the first left in the model's state.
        if len(calls) == 1 and self.eager.mutated_buffers():
            self.eager.try_call(calls[0])
        # What a flow's results are compared with; a quantized flow replaces it.
        self.reference = self.eager
        # Where to keep the program for later runtimes, if it passes.
        self.keep_as: Path | None = None
        # Where to leave it for measuring.
        self.save_as: Path | None = None
        self._programs: Programs | None = None

    def programs(self) -> Programs:
        """The case's own export, made once."""
        if self._programs is None:
            self._programs = self.export(self.case.model)
        return self._programs

    def export(self, model: torch.nn.Module) -> Programs:
        """Export each method of `model`, and add calls at other sizes if some are dynamic."""
        channel.enter("export")
        examples: dict[str, Call] = {}
        for call in self.case.calls:
            example = examples.setdefault(call.method, call)
            static = self._dynamic_shapes(call.method) is None
            if static and call is not example and _layout(call) != _layout(example):
                raise CaseError(
                    f"a call has {_layout(call)} where the example has {_layout(example)}; "
                    "without dynamic_shapes, export fixes sizes and plain numbers"
                )
        programs = {name: self.export_call(model, call) for name, call in examples.items()}
        channel.tell(operator=graphs.few_operators(graphs.operators_in(programs)))
        for method, program in programs.items():
            if self._dynamic_shapes(method) is not None:
                self._add_other_sizes(method, program)
        return programs

    def export_call(
        self, model: torch.nn.Module, call: Call, export: Callable[..., Any] = compat.export
    ) -> Any:
        call = values.copy_call(call)
        shapes = self._dynamic_shapes(call.method)
        if call.method != "forward":
            shapes = sizes.for_variadic(shapes, getattr(model, call.method), call)
            model = _Method(model, call.method)
        elif isinstance(model, torch.fx.GraphModule) and model is not self.case.model:
            shapes = sizes.for_captured(shapes, self.case.model.forward, call)
        with self.case.export_context():
            return export(
                model, call.args, dict(call.kwargs), dynamic_shapes=shapes, strict=self.case.strict
            )

    def _dynamic_shapes(self, method: str) -> Any:
        return {"forward": self.case.dynamic_shapes, **self.case.method_dynamic_shapes}.get(method)

    def _add_other_sizes(self, method: str, program: torch.export.ExportedProgram) -> None:
        channel.enter("eager")
        try:
            own = [call for call in self.reference.calls if call.method == method]
            calls = sizes.other_sizes(program, own)
            # A copy, since the module shares its state with the program.
            exported = values.copy_model(program.module()) if calls else None
        except Exception as error:
            channel.note(f"no calls at other sizes could be derived ({type(error).__name__})")
            return
        for call in calls:
            if not _admits(exported, call):
                channel.note(f"not called at {sizes.describe(call)}, which export's guards refuse")
            elif not self.reference.try_call(call):
                channel.note(f"not called at {sizes.describe(call)}, which eager refuses")

    def judge(self, precision: str | None, programs: Programs) -> Judge:
        return Judge(
            self.reference,
            precision=getattr(torch, precision) if precision else None,
            quantized=graphs.is_quantized(graphs.operators_in(programs)),
            float_model=None if self.reference is self.eager else self.eager,
            tolerance=self.case.tolerance,
            min_sqnr=self.case.min_sqnr,
            check=self.case.check,
        )


class _Method(torch.nn.Module):  # type: ignore[misc]
    """torch.export takes only `forward`."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        self.model = model
        self.name = name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.model, self.name)(*args, **kwargs)


def _layout(call: Call) -> list[str]:
    """Sorted, since keywords may come in any order."""
    return sorted(
        str(list(leaf.shape)) if isinstance(leaf, torch.Tensor) else repr(leaf)
        for leaf in values.inputs_of(call)
    )


def _admits(exported: torch.nn.Module, call: Call) -> bool:
    """A program can have guards besides the declared ranges, which the runtime does not check."""
    try:
        invoke(exported, Call(call.args, call.kwargs))
    except Exception:
        return False
    return True


def _build(builder: Callable[[], Case]) -> Case:
    values.seed()
    case = builder()
    if isinstance(case, PteCase):
        raise CaseError('a PteCase has nothing to export: write @case(flows=["pte"])')
    if not isinstance(case, Case):
        raise CaseError(f"the case's function returned {type(case).__name__}, not a Case")
    if not isinstance(case.model, torch.nn.Module):
        raise CaseError(f"the model is a {type(case.model).__name__}, not a torch.nn.Module")
    case = dataclasses.replace(case, then=list(case.then))
    mistakes.check_case(case)
    if not case.options.get(KEEP_MODE):
        compat.set_eval(case.model)
    shapes = sizes.by_position(case.dynamic_shapes, case.model, case.calls[0])
    return dataclasses.replace(case, dynamic_shapes=shapes)


def _copier(model: torch.nn.Module, builder: Callable[[], Case]) -> Callable[[], torch.nn.Module]:
    """Gives models in the state before any call or export."""
    try:
        untouched = values.copy_model(model)
    except Exception:
        # It holds a lock, a file or the like. The seed makes a second build equal.
        return lambda: _build(builder).model
    return lambda: values.copy_model(untouched)
