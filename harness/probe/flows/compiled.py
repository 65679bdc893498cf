from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call, Case
from harness.probe import channel, values
from harness.probe.comparison.eager import inference
from harness.probe.flows.base import BaseFlow, Callee
from harness.probe.trial import Programs, Trial


class Compiled(BaseFlow):
    """`torch.compile(fullgraph=True)`, through Dynamo and AOTAutograd, with no C++ compiler."""

    name = "compile"
    backend = "aot_eager"
    shares_export = False
    first_call_stage = "compile"

    def device(self) -> Any:
        return "cpu"

    def export(self, trial: Trial) -> Programs:
        return {}

    def make(self, programs: Programs, case: Case, folder: Path) -> dict[str, Any]:
        channel.enter("compile")
        model = case.model.to(self.device())
        return {
            name: torch.compile(
                model if name == "forward" else getattr(model, name),
                fullgraph=True,
                backend=self.backend,
            )
            for name in {call.method for call in case.calls}
        }

    def load(self, made: dict[str, Any], case: Case) -> Callee:
        device = self.device()

        def run(call: Call) -> tuple[Any, list[Any]]:
            inputs = (call.args, dict(call.kwargs))
            args, kwargs = pytree.tree_map_only(torch.Tensor, lambda t: t.to(device), inputs)
            with inference(), case.export_context():
                result = made[call.method](*args, **kwargs)
            return result, values.inputs_of(Call(args, kwargs))

        return run

    def repro_text(self, case: Case) -> Mapping[str, str]:
        return {"compile": f"run = torch.compile(model, fullgraph=True, backend={self.backend!r})"}

    def warm_up(self) -> None:
        torch.compile(lambda x: x + 1, fullgraph=True, backend=self.backend)(torch.ones(1))
        torch.compiler.reset()
