import torch

from harness import Case
from harness.probe import compat
from harness.probe.flows.xnnpack import Xnnpack


class Xnnpack8da4w(Xnnpack):
    """torchao's 4-bit weights in each linear layer, and int8 activations scaled in each call."""

    name = "xnnpack-8da4w"
    needs = ("torchao",)
    option_names = ("group_size",)

    def quantize_weights(self, model: torch.nn.Module, case: Case) -> None:
        from torchao.quantization import quantize_
        from torchao.utils import unwrap_tensor_subclass

        size = case.options.get("group_size", 32)

        def has_whole_groups(module: torch.nn.Module, _name: str) -> bool:
            return isinstance(module, torch.nn.Linear) and module.in_features % size == 0

        quantize_(model, compat.config_8da4w(size), has_whole_groups)
        unwrap_tensor_subclass(model)
