"""A broadcasting less-or-equal comparison fails a same-shape check at run time."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, slots, position):
        return slots <= position


@case(tags=["past-bug"], issue="pytorch/executorch#9433")
def le_broadcast() -> Case:
    return Case(Model(), (torch.arange(16), torch.tensor([[5]])))
