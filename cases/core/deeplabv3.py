# /// script
# [tool.harness]
# self-contained = true
# ///
"""Segmentation models return an `OrderedDict`, which a lowered module has to return too."""

from collections import OrderedDict

import torch
from torchvision.models.segmentation import deeplabv3_resnet50

from harness import Case, case


class SmallSegmenter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = torch.nn.Conv2d(3, 8, 3, padding=1)
        self.classifier = torch.nn.Conv2d(8, 4, 1)

    def forward(self, image):
        return OrderedDict(out=self.classifier(self.backbone(image).relu()))


@case(
    flows=["xnnpack", "coreml", "coreml-whole-module"],
    tags=["core"],
    issue="pytorch/executorch#5159",
)
@case(
    variants=["small-strict", "small-nonstrict"],
    flows=["coreml-whole-module"],
    tags=["core"],
    issue="pytorch/executorch#5159",
)
def deeplabv3(variant: str = "") -> Case:
    model = SmallSegmenter() if variant else deeplabv3_resnet50(weights=None, weights_backbone=None)
    return Case(model, (torch.randn(1, 3, 32, 32),), strict=variant != "small-nonstrict")
