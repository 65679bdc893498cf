"""The partitioner raises IndexError on functional max pooling with the stride left out."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv2d(2, 4, 3)

    def forward(self, image):
        return torch.nn.functional.max_pool2d(self.stem(image).relu(), kernel_size=2)


@case(tags=["past-bug"], issue="pytorch/executorch#21488")
def xnn_max_pool_default_stride() -> Case:
    return Case(Model(), (torch.randn(1, 2, 14, 14),))
