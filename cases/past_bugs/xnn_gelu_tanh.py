"""Tanh-approximated GELU is computed as exact GELU once delegated."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, z):
        return torch.nn.functional.gelu(z, approximate="tanh")


@case(tags=["past-bug"], issue="pytorch/executorch#22851")
def xnn_gelu_tanh() -> Case:
    return Case(Model(), (torch.linspace(-3.5, -2.0, 32).reshape(2, 16),))
