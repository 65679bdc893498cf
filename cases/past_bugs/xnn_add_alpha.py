"""Delegated add drops its alpha multiplier."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, base, delta):
        return base.add(delta, alpha=3)


@case(tags=["past-bug"], issue="pytorch/executorch#11683")
def xnn_add_alpha() -> Case:
    return Case(Model(), (torch.randn(4, 6), torch.randn(4, 6)))
