"""What the flows of Arm's backend share."""

from typing import Any

from harness import Case
from harness.probe.flows import Flow


class ArmFlow(Flow):
    """A flow that goes through TOSA, Arm's operator set."""

    requires = (
        # It has the exact versions, from executorch 1.3.
        "executorch[ethos-u]",
        "tosa-tools",
        "ethos-u-vela>=4.5",
        # Its day had no wheel of tosa-tools, and only the first ones fit it.
        "tosa-tools==2026.2.* if executorch<1.2",
        "ethos-u-vela==4.5.* if executorch<1.2",
    )
    # Up to Vela 5.0, the two tools pin it against each other.
    keeps = ("flatbuffers",)
    # Earlier releases go with a TOSA library that has no wheel.
    needs = ("executorch>=1.1",)

    def module_to_quantize(self, captured: Any) -> Any:
        # Arm's passes refuse the submodule that holds the guards.
        return captured.module(check_guards=False)

    def edge_config(self, case: Case) -> Any:
        from executorch.exir import EdgeCompileConfig

        # The check is off in all of Arm's own recipes.
        if "edge" in case.options:
            return EdgeCompileConfig(**{"_check_ir_validity": False, **case.options["edge"]})
        return EdgeCompileConfig(_check_ir_validity=False)
