"""Indexing with a 1-D tensor holding negative entries fails in the kernel's fast path."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, table, picks):
        return table[picks]


@case(tags=["past-bug"], issue="pytorch/executorch#15285")
def negative_index() -> Case:
    return Case(Model(), (torch.randn(7, 3), torch.tensor([2, -1, 0, -4])))
