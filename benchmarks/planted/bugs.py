"""Edits to an exported program that stand for a compiler's bugs."""

import torch

aten = torch.ops.aten
_LAYERS = (aten.linear.default, aten.conv1d.default, aten.conv2d.default)
# Each activation, and the one that a backend might take it for.
_LOOKALIKES = {
    aten.relu.default: aten.abs.default,
    aten.gelu.default: aten.silu.default,
    aten.silu.default: aten.hardswish.default,
    aten.hardswish.default: aten.silu.default,
    aten.sigmoid.default: aten.hardsigmoid.default,
    aten.tanh.default: aten.hardtanh.default,
}


def gain(program, layer, amount):
    """All of a layer's weights are too large."""
    _constant(program, _scale_or_weight(layer)).mul_(1 + amount)


def channel(program, layer, amount):
    """Only those of its last output channel are."""
    _constant(program, _scale_or_weight(layer))[-1:].mul_(1 + amount)


def bias(program, layer, amount):
    """Its bias is shifted."""
    _constant(program, layer.args[2]).add_(amount)


def one_bias(program, layer, amount):
    """Only that of its first channel is."""
    _constant(program, layer.args[2])[0].add_(amount)


def remainder(program, layer):
    """It ignores its last input channel."""
    _constant(program, layer.args[1])[:, -1] = 0


def activation(program, layer):
    """An activation becomes another; a ReLU only if there is no other."""
    nodes = [node for node in program.graph.nodes if node.target in _LOOKALIKES]
    node = min(nodes, key=lambda node: node.target is aten.relu.default)
    node.target = _LOOKALIKES[node.target]


def layer(program, position):
    """From 0 for the first to 1 for the last."""
    layers = [node for node in program.graph.nodes if node.target in _LAYERS]
    return layers[round(position * (len(layers) - 1))]


def _scale_or_weight(layer):
    weight = layer.args[1]
    if weight.op == "placeholder":
        return weight
    return next(n for n in weight.all_input_nodes if n.meta["val"].is_floating_point())


def _constant(program, node):
    """The stored tensor behind a node."""
    while node.op != "placeholder":
        node = node.args[0]
    (name,) = (s.target for s in program.graph_signature.input_specs if s.arg.name == node.name)
    return (program.state_dict | program.constants)[name]
