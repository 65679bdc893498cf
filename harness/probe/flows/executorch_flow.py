"""The stages that take an exported program to a `.pte`, and run that."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness import Case
from harness.probe import channel, graphs, old_files, timing
from harness.probe.comparison import Judge
from harness.probe.failures import CaseError
from harness.probe.flows.base import BaseFlow, Callee
from harness.probe.runtime import (
    LoadedProgram,
    MethodLayout,
    check_constants,
    register_quantized_kernels,
)
from harness.probe.trial import Programs, Trial


class Pte(NamedTuple):
    """A program's file, how to call each of its methods, and the graphs that were serialized."""

    file: Path
    layouts: dict[str, MethodLayout]
    lowered: Programs


class Flow(BaseFlow):
    """An ExecuTorch flow. Override the hooks that differ."""

    owner = "executorch"
    option_names: Sequence[str] = ("edge", "backend", "constant_methods")

    def passes(self, case: Case) -> list[Any]:
        return []

    def partitioners(self, case: Case) -> list[Any]:
        return []

    def constant_methods(self, case: Case) -> Any:
        """Name -> the number, string or tensor that a method without inputs returns."""
        return case.options.get("constant_methods")

    def lower(self, programs: Programs, case: Case) -> Any:
        """From each method's exported program to an EdgeProgramManager."""
        from executorch.exir import to_edge_transform_and_lower

        return to_edge_transform_and_lower(
            programs,
            transform_passes=self.passes(case) or None,
            partitioner=self.partitioners(case) or None,
            constant_methods=self.constant_methods(case),
            compile_config=self.edge_config(case),
        )

    def edge_config(self, case: Case) -> Any:
        from executorch.exir import EdgeCompileConfig

        return EdgeCompileConfig(**case.options["edge"]) if "edge" in case.options else None

    def serialize(self, edge: Any, case: Case) -> Any:
        from executorch.exir import ExecutorchBackendConfig

        return edge.to_executorch(ExecutorchBackendConfig(**case.options.get("backend", {})))

    def make(self, programs: Programs, case: Case, folder: Path) -> Pte:
        _check_options(case)
        if graphs.is_quantized(graphs.operators_in(programs)):
            register_quantized_kernels()
        edge = self.lower(programs, case)
        lowered = {name: edge.exported_program(name) for name in programs}
        channel.tell(**graphs.delegation(lowered))
        layouts = {name: MethodLayout.of(program) for name, program in lowered.items()}
        channel.enter("serialize")
        file, manager = folder / "program.pte", self.serialize(edge, case)
        with file.open("wb") as stream:
            manager.write_to_file(stream)
        plans = manager.executorch_program.execution_plan
        channel.tell(
            pte_size=file.stat().st_size,
            # The first entry stands for constants, and means nothing.
            planned_memory=sum(sum(plan.non_const_buffer_sizes[1:]) for plan in plans),
        )
        return Pte(file, layouts, lowered)

    def load(self, made: Pte, case: Case) -> Callee:
        return LoadedProgram(made.file, made.layouts)

    @property
    def runs_alone(self) -> bool:
        """Whether the stack's runtime runs the file without the flow, to measure or replay it."""
        return type(self).load is Flow.load

    def compare(self, trial: Trial, programs: Programs, made: Pte, folder: Path) -> Judge:
        judge = super().compare(trial, programs, made, folder)
        if constants := self.constant_methods(trial.case):
            check_constants(made.file, constants)
        if not self.runs_alone:
            return judge
        if trial.keep_as and judge.could_fail:
            old_files.keep(made.file, made.layouts, judge, trial.keep_as)
        if trial.save_as:
            calls = [(c.method, made.layouts[c.method].flat_inputs(c)) for c in trial.case.calls]
            timing.save(made.file, calls, trial.save_as)
        return judge

    def warm_up(self) -> None:
        """Lower a toy model. Running one would start threads, which forks cannot inherit."""
        toy = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
        trial = Trial(lambda: Case(toy, (torch.ones(1, 2),)))
        self.serialize(self.lower(self.export(trial), trial.case), trial.case)


def _check_options(case: Case) -> None:
    """Up front, since a mistyped option is no failure of the stage that reads it."""
    from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig

    for name, config in {"edge": EdgeCompileConfig, "backend": ExecutorchBackendConfig}.items():
        try:
            config(**case.options.get(name, {}))
        except TypeError as error:
            raise CaseError(f'options["{name}"]: {error}') from None
