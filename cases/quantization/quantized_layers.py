# /// script
# [tool.harness]
# self-contained = true
# tags = ["quantization", "extended"]
# flows = ["xnnpack-int8"]
# nightly-flows = ["tosa-int8", "ethos-u", "coreml-int8"]
# ///
"""The patterns that XNNPACK's quantizer annotates. The calls are also the calibration data."""

import torch
from torch import nn
from torchvision.models.mobilenetv2 import InvertedResidual
from torchvision.models.resnet import BasicBlock
from torchvision.ops import SqueezeExcitation

from harness import Case, case

IMAGE = (1, 8, 10, 10)


class Branches(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.left, self.right, self.join = nn.Conv2d(8, 4, 1), nn.Conv2d(8, 4, 3, padding=1), join

    def forward(self, x):
        return self.join(self.left(x), self.right(x))


class GatedFeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(16, 32), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


LINEAR = {
    "plain": lambda: nn.Linear(16, 8),
    "no-bias": lambda: nn.Linear(16, 7, bias=False),
    "mlp": lambda: nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)),
    "gated": GatedFeedForward,
    "encoder-layer": lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True),
}
CONVOLUTIONS = {
    "plain": lambda: nn.Conv2d(8, 4, 3),
    "strided": lambda: nn.Conv2d(8, 4, 3, stride=2, padding=2, dilation=2),
    "depthwise": lambda: nn.Conv2d(8, 8, 3, groups=8),
    "grouped": lambda: nn.Conv2d(8, 4, 3, groups=2, bias=False),
    "transposed": lambda: nn.ConvTranspose2d(8, 4, 2, stride=2),
}
BLOCKS = {
    "add": lambda: Branches(torch.add),
    "mul": lambda: Branches(torch.mul),
    "cat": lambda: Branches(lambda left, right: torch.cat([left, right], dim=1)),
    "max-pool": lambda: nn.Sequential(nn.Conv2d(8, 4, 3), nn.ReLU(), nn.MaxPool2d(2)),
    "classifier": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    "resnet": lambda: BasicBlock(8, 8),
    "mobilenet": lambda: InvertedResidual(8, 8, stride=1, expand_ratio=2),
    "squeeze-excitation": lambda: SqueezeExcitation(8, 4),
}


def calibrated(model: nn.Module, shape: tuple[int, ...], **options) -> Case:
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
    first, *further = [(torch.randn(shape),) for _ in range(3)]
    return Case(model, first, then=further, **options)


@case(
    variants=["plain", "no-bias", "mlp", "gated", "encoder-layer"],
    flows=["xnnpack-int8", "xnnpack-int8-dynamic"],
)
def quantized_linear(variant: str) -> Case:
    return calibrated(LINEAR[variant](), (2, 5, 16))


@case(flows=["xnnpack-int8", "xnnpack-int8-dynamic"])
def quantized_dynamic_batch() -> Case:
    shapes = ({0: torch.export.Dim("batch", max=12)},)
    return calibrated(LINEAR["mlp"](), (4, 16), dynamic_shapes=shapes)


@case(variants=["plain"], flows=["xnnpack-int8", "xnnpack-int8-dynamic"])
@case(variants=["strided", "depthwise", "grouped", "transposed"])
def quantized_conv2d(variant: str) -> Case:
    return calibrated(CONVOLUTIONS[variant](), IMAGE)


@case
def quantized_conv1d() -> Case:
    return calibrated(nn.Sequential(nn.Conv1d(8, 4, 3), nn.ReLU()), (1, 8, 20))


@case(variants=["add", "mul", "cat", "max-pool", "classifier"])
@case(variants=["resnet", "mobilenet", "squeeze-excitation"])
def quantized_block(variant: str) -> Case:
    return calibrated(BLOCKS[variant](), IMAGE)
