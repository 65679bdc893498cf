"""Antialiased bilinear downscaling uses too few source pixels and gives wrong values."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def forward(self, image):
        return torch.nn.functional.interpolate(
            image, size=(4, 4), mode="bilinear", align_corners=False, antialias=True
        )


@case(tags=["past-bug"], issue="pytorch/executorch#13969")
def antialias_downscale() -> Case:
    return Case(Model(), (torch.randn(1, 2, 24, 24),))
