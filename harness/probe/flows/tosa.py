import copy
import importlib
from collections.abc import Mapping
from typing import Any

import torch

from harness import Call, Case
from harness.probe import graphs, values
from harness.probe.flows.arm import ArmFlow
from harness.probe.flows.base import Callee
from harness.probe.flows.executorch_flow import Pte

_REPRO = """\
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch

lowered = edge.exported_program().module()

def run(*args, **kwargs):
    with TosaReferenceModelDispatch():
        return lowered(*args, **kwargs)
"""


class Tosa(ArmFlow):
    """TOSA's float profile. The delegates run on Arm's reference model, and the rest in torch."""

    name = "tosa"
    specification = "TOSA-1.0+FP"

    def compile_spec(self) -> Any:
        from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec

        return TosaCompileSpec(self.specification)

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

        return [TOSAPartitioner(self.compile_spec())]

    def serialize(self, edge: Any, case: Case) -> Any:
        # Serializing rewrites the graphs in place, and they are still to be run.
        return super().serialize(copy.deepcopy(edge), case)

    def why_not_run(self, made: Pte) -> str | None:
        """Torch would else run the delegates' own graphs, and be compared with itself."""
        nodes = (node for program in made.lowered.values() for node in program.graph.nodes)
        calls = sum(
            node.target is torch.ops.higher_order.executorch_call_delegate for node in nodes
        )
        if calls < len(graphs.partitions(made.lowered)):
            return "the reference model is not reached from inside control flow"
        return self.cannot_run() if calls else "no part of it is for the reference model"

    def load(self, made: Pte, case: Case) -> Callee:
        from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch

        # Copies, since a module shares its state with the program.
        methods = {name: values.copy_model(p.module()) for name, p in made.lowered.items()}

        def run(call: Call) -> tuple[Any, list[Any]]:
            with torch.no_grad(), TosaReferenceModelDispatch() as mode:
                result = methods[call.method](*call.args, **call.kwargs)
                # It would raise for a method that has no delegate.
                mode.ran_tosa_dispatch = True
            return result, values.inputs_of(call)

        return run

    def repro_text(self, case: Case) -> Mapping[str, str]:
        return {"load": _REPRO}

    def warm_up(self) -> None:
        super().warm_up()
        importlib.import_module("executorch.backends.arm.test.runner_utils")
        importlib.import_module("tosa_reference_model")


class TosaInt8(Tosa):
    """TOSA's integer profile: per-channel int8 weights, and calibrated activations."""

    name = "tosa-int8"
    specification = "TOSA-1.0+INT"

    def quantizer(self, case: Case) -> Any:
        from executorch.backends.arm import quantizer

        config = quantizer.get_symmetric_quantization_config(is_per_channel=True)
        return quantizer.TOSAQuantizer(self.compile_spec()).set_global(config)
