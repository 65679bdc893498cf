"""Copying an input straight into a buffer is dropped, so the state never changes."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("previous", torch.zeros(5))

    def forward(self, frame):
        change = frame - self.previous
        self.previous.copy_(frame)
        return change


@case(tags=["past-bug"], issue="pytorch/executorch#7515")
def buffer_copy_from_input() -> Case:
    return Case(Model(), (torch.randn(5),), then=[(torch.randn(5),), (torch.randn(5),)])
