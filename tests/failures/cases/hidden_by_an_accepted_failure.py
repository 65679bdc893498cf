"""Each fails on 1.5.1. All but `unchanged` fail in a new way on 1.6.0."""

import torch

from harness import Case, case


class Two(torch.nn.Module):
    def forward(self, x):
        return {"aux": x.sin() + 1.0, "logits": x.cos() + 2.0}


def adds(old, new):
    def bug(node):
        if node.target is torch.ops.aten.add.Tensor and node.args[1] == old:
            node.args = (node.args[0], new)

    return bug


def two(before, after):
    return Case(Two(), (torch.randn(6),), options={"bugs": {"1.5.1": before, "1.6.0": after}})


@case(flows=["upstream"])
def second_output_becomes_nan():
    return two([adds(1.0, 1.001)], [adds(1.0, 1.001), adds(2.0, float("nan"))])


@case(flows=["upstream"])
def error_grows_28_times():
    return two([adds(1.0, 1.0105)], [adds(1.0, 1.295)])


@case(flows=["upstream"])
def unchanged():
    return two([adds(1.0, 1.01), adds(2.0, 2.5)], [adds(1.0, 1.011), adds(2.0, 2.5)])


def fuse(node):
    _left, _right = (1, 2, 3)


def lay_out(node):
    _batch, _channels, _height, _width = (1, 2, 3, 4, 5)


@case(flows=["upstream"])
def same_words_from_another_place():
    return two([fuse], [lay_out])
