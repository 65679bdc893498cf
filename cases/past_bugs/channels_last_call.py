"""A program exported for contiguous input accepts a channels-last tensor and scrambles it."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, image):
        return image + 0.5


@case(tags=["past-bug"], issue="pytorch/executorch#21837")
def channels_last_call() -> Case:
    image = torch.randn(1, 4, 3, 5)
    return Case(Model(), (image,), then=[(image.contiguous(memory_format=torch.channels_last),)])
