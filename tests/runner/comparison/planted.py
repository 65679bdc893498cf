"""Real programs with a bug planted in the exported graph, and sound ones that look wrong."""

import copy
import os

import torch
from torch import nn

from harness import Case, case
from harness.probe.flows.xnnpack import Xnnpack
from harness.probe.flows.xnnpack_int8 import XnnpackInt8

aten = torch.ops.aten


class Planted(Xnnpack):
    name = "planted"

    def lower(self, programs, case):
        programs = copy.deepcopy(programs)
        for program in programs.values():
            for node in list(program.graph.nodes):
                case.options["bug"](node)
            program.graph_module.recompile()
        return super().lower(programs, case)


class Miscalibrated(XnnpackInt8):
    name = "miscalibrated"

    def calibration(self, case):
        return [(case.args[0] / 20,)]


class Then(nn.Module):
    def __init__(self, model, last):
        super().__init__()
        self.model, self.last = model, last

    def forward(self, x):
        return self.last(self.model(x))


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(5))

    def forward(self, x):
        change = x - self.total
        self.total.add_(x.sigmoid())
        return change


class Faint(nn.Module):
    """A branch that the output hardly depends on."""

    def forward(self, x):
        return x + 1e-9 * x.sigmoid()


class FaintAttention(nn.Module):
    """The same, in attention with a learned bias, as T5 has."""

    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(1, 2, 3, 3))

    def forward(self, x):
        heads = x.view(1, 3, 2, 4).transpose(1, 2)
        mask = (self.bias + x[:, :3]).sigmoid()
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads, mask)
        return x + 1e-9 * mixed.transpose(1, 2).contiguous().view(3, 8)


def sigmoid_as_tanh(node):
    if node.target is aten.sigmoid.default:
        node.target = aten.tanh.default


def when_fused(node):
    """The bug is gone once the value before the sigmoid is an output too."""
    if node.target is aten.sigmoid.default and len(node.args[0].users) == 1:
        node.target = aten.tanh.default


def crash_on_taps(node):
    if node.op == "output" and node.args[0][0].target is not aten.add.Tensor:
        os.abort()


def layers(*middle):
    return nn.Sequential(nn.Linear(8, 8), *middle, nn.Linear(8, 4, bias=False))


MODELS = {
    "in-the-middle": lambda: layers(nn.ReLU(inplace=True), nn.Sigmoid(), nn.LayerNorm(8)),
    "hidden": Faint,
}


@case(flows=["planted"], variants=["in-the-middle", "hidden"])
def sigmoid(variant):
    return Case(MODELS[variant](), (torch.randn(2, 8),), options={"bug": sigmoid_as_tanh})


@case(flows=["planted"])
def sigmoid_in_the_state():
    return Case(Running(), (torch.randn(5),), options={"bug": sigmoid_as_tanh})


@case(flows=["planted"])
def sigmoid_fused():
    return Case(layers(nn.Sigmoid()), (torch.randn(2, 8),), options={"bug": when_fused})


@case(flows=["planted"])
def faint_attention():
    model, bug = FaintAttention(), {"bug": sigmoid_as_tanh}
    return Case(model, (torch.randn(3, 8),), options=bug, export_context=torch.no_grad)


@case(flows=["planted"], variants=["seen", "unseen"])
def sound_but_hidden(variant):
    bug = crash_on_taps if variant == "unseen" else id
    return Case(Faint(), (torch.randn(2, 8),), options={"bug": bug})


@case(flows=["xnnpack-int8-dynamic"])
def quantized_labels():
    return Case(Then(layers(nn.ReLU()), lambda y: y.argmax(-1)), (torch.randn(1024, 8),))


@case(flows=["xnnpack"])
def quantized_by_torchao():
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 64))
    four_bits = {"weight_dtype": torch.int4, "weight_granularity": PerGroup(32)}
    quantize_(model, Int8DynamicActivationIntxWeightConfig(**four_bits))
    return Case(model, (torch.randn(16, 64),), export_context=torch.no_grad)


@case(flows=["miscalibrated"], variants=["default", "own-floor", "own-check"])
def ruined(variant):
    standards = {
        "default": {},
        "own-floor": {"min_sqnr": -10},
        "own-check": {"check": lambda ours, floats: ours.argmax(-1).equal(floats.argmax(-1))},
    }
    return Case(nn.Linear(8, 8), (torch.randn(32, 8),), **standards[variant])
