"""On 1.6.0 sigmoid becomes tanh. That is one cause."""

import torch
from torch import nn

from harness import Case, case


def bug(node):
    if node.target is torch.ops.aten.sigmoid.default:
        node.target = torch.ops.aten.tanh.default


def net(*layers):
    return Case(nn.Sequential(*layers), (torch.randn(2, 8),), options={"bugs": {"1.6.0": [bug]}})


@case(flows=["upstream"])
def alone():
    return net(nn.Sigmoid())


@case(flows=["upstream"])
def after_a_layer():
    return net(nn.Linear(8, 8), nn.Sigmoid())


@case(flows=["upstream"])
def after_two():
    return net(nn.Linear(8, 8), nn.ReLU(), nn.Sigmoid())


@case(flows=["upstream"])
def in_the_middle():
    return net(nn.Linear(8, 8), nn.LayerNorm(8), nn.Sigmoid(), nn.Linear(8, 8), nn.ReLU())


@case(flows=["upstream"])
def first():
    return net(nn.Sigmoid(), nn.Linear(8, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 4))
