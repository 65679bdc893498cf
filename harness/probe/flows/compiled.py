from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import channel, values
from harness.probe.comparison.eager import inference
from harness.probe.flows import Flow
from harness.probe.trial import Trial


class Compiled(Flow):
    """`torch.compile(fullgraph=True)`, through Dynamo and AOTAutograd, with no C++ compiler."""

    name = "compile"
    backend = "aot_eager"
    shares_export = False

    def device(self) -> Any:
        return "cpu"

    def execute(self, trial: Trial, folder: Path) -> str:
        channel.enter("compile")
        device = self.device()
        model = trial.case.model.to(device)
        methods = {
            name: torch.compile(
                model if name == "forward" else getattr(model, name),
                fullgraph=True,
                backend=self.backend,
            )
            for name in {call.method for call in trial.eager.calls}
        }

        def run(call: Call) -> tuple[Any, list[Any]]:
            inputs = (call.args, dict(call.kwargs))
            args, kwargs = pytree.tree_map_only(torch.Tensor, lambda t: t.to(device), inputs)
            with inference(), trial.case.export_context():
                result = methods[call.method](*args, **kwargs)
            return result, values.inputs_of(Call(args, kwargs))

        judge = trial.judge(self.precision(trial.case))
        for index in range(len(trial.eager.calls)):
            # Compilation happens in the first call.
            judge.check(index, run, stage="run" if index else "compile")
        judge.finish()
        return "passed"

    def warm_up(self) -> None:
        torch.compile(lambda x: x + 1, fullgraph=True, backend=self.backend)(torch.ones(1))
        torch.compiler.reset()
