"""The partitioner claims pixel unshuffle, which cannot be converted for the default target."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, image):
        return torch.nn.functional.pixel_unshuffle(image, 3)


@case(tags=["past-bug"], issue="pytorch/executorch#11711")
def coreml_pixel_unshuffle() -> Case:
    return Case(Model(), (torch.randn(1, 2, 12, 12),))
