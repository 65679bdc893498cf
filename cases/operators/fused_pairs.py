# /// script
# [tool.harness]
# tags = ["fusion", "extended"]
# nightly-flows = ["openvino", "tosa", "tosa-int8", "ethos-u", "vulkan", "onnx", "aoti"]
# ///
"""Each producer followed by each consumer that a backend may fuse into it."""

import functools
import itertools

import torch
from torch import nn
from torch.nn import functional

from harness import Case, case

CHANNELS = 4
SHAPE = (2, CHANNELS, 6, 8)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Pair(nn.Module):
    def __init__(self, producer, consumer, shared=False):
        super().__init__()
        self.producer, self.consumer, self.shared = producer, consumer, shared

    def forward(self, *inputs):
        produced = self.producer(*inputs)
        consumed = self.consumer(produced)
        return (produced, consumed) if self.shared else consumed


def batch_norm():
    layer = nn.BatchNorm2d(CHANNELS)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return layer


def prelu():
    layer = nn.PReLU(CHANNELS)
    nn.init.uniform_(layer.weight, 0.1, 0.9)
    return layer


ARITHMETIC = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}
LAYERS = {
    "conv": lambda: nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1),
    "depthwise": lambda: nn.Conv2d(CHANNELS, CHANNELS, 3, groups=CHANNELS, bias=False),
    "conv_transpose": lambda: nn.ConvTranspose2d(CHANNELS, CHANNELS, 2, stride=2),
    "linear": lambda: nn.Linear(SHAPE[-1], 6),
}
CONSUMERS = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "hardtanh": lambda: nn.Hardtanh(-0.5, 2.0),
    "clamp-max": lambda: Apply(lambda x: x.clamp(max=1.0)),
    "leaky-relu": lambda: nn.LeakyReLU(0.2),
    "prelu": prelu,
    "sigmoid": nn.Sigmoid,
    "hardswish": nn.Hardswish,
    "gelu": nn.GELU,
    "gelu-tanh": lambda: nn.GELU(approximate="tanh"),
    "batch-norm": batch_norm,
    "max-pool": lambda: Apply(lambda x: functional.max_pool2d(x, 2)),
}


def build(producer: str, consumer: str, shared: bool = False) -> Case:
    # Wide enough to pass both ends of every clamp.
    inputs = (4 * torch.randn(SHAPE),)
    if producer in ARITHMETIC:
        first, inputs = Apply(ARITHMETIC[producer]), (*inputs, torch.rand(SHAPE) + 0.5)
    else:
        first = LAYERS[producer]()
    return Case(Pair(first, CONSUMERS[consumer](), shared), inputs)


for producer, consumer in itertools.product([*ARITHMETIC, *LAYERS], CONSUMERS):
    case(name=f"fuse_{producer}[{consumer}]")(functools.partial(build, producer, consumer))
# The producer's result is an output too, so fusing the two would be wrong.
for producer, consumer in itertools.product(["add", "conv", "linear"], ["relu", "batch-norm"]):
    case(name=f"fuse_{producer}[{consumer}-shared]")(
        functools.partial(build, producer, consumer, shared=True)
    )
