from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.flows.xnnpack import Xnnpack


class XnnpackInt8(Xnnpack):
    """Per-channel int8 weights, and activations calibrated on the case's calls."""

    name = "xnnpack-int8"
    dynamic = False

    def quantizer(self, case: Case) -> Any:
        module = compat.xnnpack_quantizer()
        config = module.get_symmetric_quantization_config(
            is_per_channel=True, is_dynamic=self.dynamic
        )
        return module.XNNPACKQuantizer().set_global(config)


class XnnpackInt8Dynamic(XnnpackInt8):
    """Activations are scaled afresh in each call."""

    name = "xnnpack-int8-dynamic"
    dynamic = True
