from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call, Case
from harness.probe import channel, graphs, values
from harness.probe.failures import Mismatch
from harness.probe.flows.base import BaseFlow, Callee
from harness.probe.runtime import MethodLayout
from harness.probe.trial import Programs

_REPRO = {
    "lower": 'converted = torch.onnx.export(programs["forward"], dynamo=True, verbose=False)',
    "load": "converted.initialize_inference_session()\nrun = converted",
}


class Onnx(BaseFlow):
    """`torch.onnx.export` of each exported method, run on ONNX Runtime."""

    name = "onnx"
    requires = ("onnx", "onnxscript", "onnxruntime")
    # The stack with torch 2.5 holds NumPy at a version on which onnxscript does not import.
    needs = ("torch>=2.6",)

    def environment(self) -> Mapping[str, str]:
        return {"ORT_DISABLE_TELEMETRY": "1"}

    def make(self, programs: Programs, case: Case, folder: Path) -> dict[str, tuple[Any, Any]]:
        channel.tell(undelegated=graphs.operators_in(programs))
        return {
            name: (program, torch.onnx.export(program, dynamo=True, verbose=False))
            for name, program in programs.items()
        }

    def why_not_run(self, made: dict[str, tuple[Any, Any]]) -> str | None:
        for _, converted in made.values():
            specs = converted.exported_program.graph_signature.output_specs
            if any(spec.kind.name.endswith("MUTATION") for spec in specs):
                return "ONNX has no way to write to a model's state or inputs"
        return None

    def load(self, made: dict[str, tuple[Any, Any]], case: Case) -> Callee:
        for _, converted in made.values():
            converted.initialize_inference_session()

        def run(call: Call) -> tuple[Any, list[Any]]:
            exported, converted = made[call.method]
            outputs = converted(*MethodLayout.of(exported).flat_inputs(call))
            return _as_eager(outputs, exported), values.inputs_of(call)

        return run

    def repro_text(self, case: Case) -> Mapping[str, str]:
        return _REPRO

    def warm_up(self) -> None:
        """A session of ONNX Runtime would start threads."""
        toy = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),))
        torch.onnx.export(toy, dynamo=True, verbose=False)


def _as_eager(outputs: Any, exported: Any) -> Any:
    """ONNX returns a flat list of real tensors, and leaves constants out."""
    returned = list(exported.graph.nodes)[-1].args[0]
    specs = exported.graph_signature.output_specs
    kinds = (spec.kind.name for spec in specs)
    wanted = [node for node, kind in zip(returned, kinds, strict=True) if kind == "USER_OUTPUT"]
    computed = [node for node in wanted if isinstance(node, torch.fx.Node)]
    if len(outputs) != len(computed):
        raise Mismatch(f"wrong structure: {len(outputs)} outputs, expected {len(computed)}")
    given = map(_as_kind, outputs, (node.meta["val"] for node in computed))
    leaves = [next(given) if isinstance(node, torch.fx.Node) else node for node in wanted]
    return pytree.tree_unflatten(leaves, exported.call_spec.out_spec)


def _as_kind(output: torch.Tensor, like: Any) -> Any:
    if not isinstance(like, torch.Tensor):
        return output.item()
    return torch.view_as_complex(output) if like.is_complex() else output
