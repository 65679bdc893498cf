"""Delegated PReLU reads its freed slopes and segfaults when the program was loaded from a file."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.activation = torch.nn.PReLU(6, init=0.2)

    def forward(self, features):
        return self.activation(features)


@case(tags=["past-bug"], issue="pytorch/executorch#17559")
def xnn_prelu_segfault() -> Case:
    return Case(Model(), (torch.randn(2, 6, 10, 10),))
