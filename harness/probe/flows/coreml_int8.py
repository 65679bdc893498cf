import importlib
from typing import Any

from harness import Case
from harness.probe.flows.coreml import CoreML


class CoreMLInt8(CoreML):
    """Per-channel int8 weights, and activations calibrated on the case's calls."""

    name = "coreml-int8"
    # The first to have quantized activations.
    default_target = "iOS17"

    def quantizer(self, case: Case) -> Any:
        import torch
        from coremltools.optimize.torch import quantization
        from executorch.backends.apple.coreml.quantizer import CoreMLQuantizer

        config = quantization.ModuleLinearQuantizerConfig(
            quantization_scheme="symmetric",
            activation_dtype=torch.quint8,
            weight_dtype=torch.qint8,
            weight_per_channel=True,
        )
        return CoreMLQuantizer(quantization.LinearQuantizerConfig(global_config=config))

    def warm_up(self) -> None:
        """Not quantized: the quantizer exports its hundreds of patterns anew for each model."""
        importlib.import_module("executorch.backends.apple.coreml.quantizer")
        CoreML().warm_up()
