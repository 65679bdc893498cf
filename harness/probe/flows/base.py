"""The stages that take a case to a `.pte`, run it and compare it with eager."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from harness import Call, Case
from harness.probe import channel, compat, graphs, old_files, values
from harness.probe.comparison.eager import Eager
from harness.probe.failures import CaseError
from harness.probe.runtime import LoadedProgram, Signature, register_quantized_kernels
from harness.probe.trial import Programs, Trial


class Flow:
    """Override the hooks that differ. The host reads `name` and `requires` as literals."""

    name: str
    # Packages to add to the stack. `{torch}` stands for its torch's major.minor version.
    # Where they cannot be had, the flow is skipped.
    requires: Sequence[str] = ()

    def missing(self) -> str | None:
        """Why this stack lacks the flow, if it does."""
        return None

    def cannot_run(self) -> str | None:
        """Why this platform can make the `.pte` but not run it, if so."""
        return None

    def precision(self, case: Case) -> str | None:
        """The dtype that the backend computes in, such as "float16", if not the model's own."""
        return None

    def quantizer(self, case: Case) -> Any:
        """A PT2E quantizer. With one, results are judged against the quantized model."""
        return None

    def calibration(self, case: Case) -> Iterable[Call | tuple[Any, ...]]:
        return case.calls

    def passes(self, case: Case) -> list[Any]:
        return []

    def partitioners(self, case: Case) -> list[Any]:
        return []

    def lower(self, programs: Programs, case: Case) -> Any:
        """From each method's exported program to an EdgeProgramManager."""
        from executorch.exir import to_edge_transform_and_lower

        return to_edge_transform_and_lower(
            programs,
            transform_passes=self.passes(case) or None,
            partitioner=self.partitioners(case) or None,
            compile_config=self.edge_config(case),
        )

    def edge_config(self, case: Case) -> Any:
        from executorch.exir import EdgeCompileConfig

        return EdgeCompileConfig(**case.options["edge"]) if "edge" in case.options else None

    def serialize(self, edge: Any, case: Case) -> Any:
        from executorch.exir import ExecutorchBackendConfig

        return edge.to_executorch(ExecutorchBackendConfig(**case.options.get("backend", {})))

    @property
    def shares_export(self) -> bool:
        """Whether it starts from the case's plain export, which flows can then share."""
        return type(self).quantizer is Flow.quantizer

    def export(self, trial: Trial) -> Programs:
        if self.shares_export:
            return trial.programs()
        channel.enter("quantize")
        quantizer = self.quantizer(trial.case)
        return (
            trial.programs()
            if quantizer is None
            else trial.export(self._quantize(trial, quantizer))
        )

    def execute(self, trial: Trial, folder: Path) -> str:
        """Go through the stages, and give the status. A failure is an exception."""
        file, signatures = self.make(trial, folder)
        if reason := self.cannot_run():
            channel.note(reason)
            return "lowered"
        channel.enter("load")
        program = LoadedProgram(file, signatures)
        judge = trial.judge(self.precision(trial.case))
        for index in range(len(trial.reference.calls)):
            judge.check(index, program)
        judge.finish()
        if trial.keep_as and judge.could_fail:
            calls, quantized = trial.reference.calls, trial.reference is not trial.eager
            old_files.keep(file, signatures, calls, judge.max_error, quantized, trial.keep_as)
        return "passed"

    def make(self, trial: Trial, folder: Path) -> tuple[Path, dict[str, Signature]]:
        """Write the `.pte`, and say how to call each of its methods."""
        _check_options(trial.case)
        file, programs = folder / "program.pte", self.export(trial)
        channel.enter("lower")
        if graphs.is_quantized(graphs.operators_in(programs)):
            register_quantized_kernels()
        edge = self.lower(programs, trial.case)
        lowered = {name: edge.exported_program(name) for name in programs}
        channel.tell(**graphs.delegation(lowered))
        signatures = {name: Signature.of(program) for name, program in lowered.items()}
        channel.enter("serialize")
        manager = self.serialize(edge, trial.case)
        with file.open("wb") as stream:
            manager.write_to_file(stream)
        plans = manager.executorch_program.execution_plan
        channel.tell(
            pte_size=file.stat().st_size,
            # The first entry stands for constants, and means nothing.
            planned_memory=sum(sum(plan.non_const_buffer_sizes[1:]) for plan in plans),
        )
        return file, signatures

    def warm_up(self) -> None:
        """Lower a toy model. Running one would start threads, which forks cannot inherit."""
        if self.missing() is None:
            toy = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
            trial = Trial(lambda: Case(toy, (torch.ones(1, 2),)))
            self.serialize(self.lower(self.export(trial), trial.case), trial.case)

    def _quantize(self, trial: Trial, quantizer: Any) -> torch.nn.Module:
        case = trial.case
        if any(call.method != "forward" for call in case.calls):
            raise CaseError("a quantized flow takes only `forward`")
        captured = trial.export_call(case.model, case.calls[0], compat.export_for_quantization)
        prepared = compat.pt2e().prepare_pt2e(captured.module(), quantizer)
        state = {name: buffer.clone() for name, buffer in case.model.named_buffers()}
        with torch.no_grad():
            for sample in self.calibration(case):
                call = values.copy_call(sample if isinstance(sample, Call) else Call(sample))
                prepared(*call.args, **call.kwargs)
        quantized = compat.pt2e().convert_pt2e(prepared)
        _rewind_state(quantized, state, trial.eager.mutated_buffers())
        untouched = values.copy_model(quantized)
        trial.reference = Eager(lambda: values.copy_model(untouched), trial.eager.calls)
        return quantized


def _check_options(case: Case) -> None:
    """Up front, since a mistyped option is no failure of the stage that reads it."""
    from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig

    for name, config in {"edge": EdgeCompileConfig, "backend": ExecutorchBackendConfig}.items():
        try:
            config(**case.options.get(name, {}))
        except TypeError as error:
            raise CaseError(f'options["{name}"]: {error}') from None


def _rewind_state(model: torch.nn.Module, initial: dict[str, Any], mutated: set[str]) -> None:
    """Calibration advanced the model's state, and a `.pte` starts from the beginning."""
    for name, buffer in model.named_buffers():
        if name in mutated:
            buffer.copy_(initial[name])
