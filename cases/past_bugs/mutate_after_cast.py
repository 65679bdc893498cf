"""Export refuses an in-place update of a freshly cast copy as a write to frozen storage."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, samples):
        widened = samples.to(torch.float64, copy=True)
        widened.add_(1.5)
        return widened


@case(tags=["past-bug"], issue="pytorch/pytorch#131679")
def mutate_after_cast() -> Case:
    return Case(Model(), (torch.randn(2, 3),), strict=True)
