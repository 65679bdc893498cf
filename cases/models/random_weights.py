"""Random weights under which a deep network's output still depends on its input."""

import torch
from torch import nn


def _match_scale(norm, inputs):
    # A power of two, so that the last bits of a stack's kernels do not change the weights.
    scale = 2.0 ** inputs[0].square().mean().sqrt().log2().round()
    nn.init.uniform_(norm.running_var, 0.7, 1.4).mul_(scale**2)
    nn.init.normal_(norm.running_mean, std=0.1).mul_(scale)


@torch.no_grad()
def enliven(model, *inputs):
    """Fills what starts at zero, such as ViT's head, and fits batch norms to their inputs."""
    for parameter in model.parameters():
        if not parameter.any():
            nn.init.normal_(parameter, std=0.1)
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(_match_scale) for norm in norms]
    model.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    return model
