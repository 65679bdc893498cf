# /// script
# [tool.harness]
# self-contained = true
# tags = ["models", "extended"]
# flows = ["xnnpack", "coreml"]
# nightly-flows = ["openvino", "onnx", "aoti"]
# ///
"""torchvision's architectures, narrow and shallow where their constructors allow it."""

import functools

import torch
from random_weights import enliven
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet, resnet, segmentation
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.ssdlite import SSDLiteHead

from harness import Case, case

CLASSES = 10


def on_image(model: torch.nn.Module, size: int = 32) -> Case:
    image = torch.randn(1, 3, size, size)
    return Case(enliven(model, image), (image,))


def small_resnet():
    return resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], CLASSES)


def small_mobilenet_v3():
    block = functools.partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1.0)
    blocks = [
        block(16, 3, 16, 16, True, "RE", 2),
        block(16, 5, 48, 24, True, "HS", 2),
        block(24, 5, 48, 24, False, "HS", 1),
    ]
    return mobilenetv3.MobileNetV3(blocks, 32, CLASSES)


class SSDLite(torch.nn.Module):
    """The network of the detector, without its box decoding."""

    def __init__(self):
        super().__init__()
        self.backbone = IntermediateLayerGetter(small_mobilenet_v3().features, {"1": "a", "3": "b"})
        self.head = SSDLiteHead([16, 24], [2, 2], CLASSES, torch.nn.BatchNorm2d)

    def forward(self, image):
        return self.head(list(self.backbone(image).values()))


@case(flows=["xnnpack", "coreml", "xnnpack-int8"])
def model_resnet() -> Case:
    return on_image(small_resnet())


@case
def model_resnext() -> Case:
    return on_image(
        resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1], CLASSES, groups=4, width_per_group=4)
    )


@case(flows=["xnnpack", "coreml", "xnnpack-int8"])
def model_mobilenet_v2() -> Case:
    blocks = [[1, 16, 1, 1], [6, 24, 2, 2]]
    return on_image(models.MobileNetV2(CLASSES, inverted_residual_setting=blocks))


@case
def model_mobilenet_v3() -> Case:
    return on_image(small_mobilenet_v3())


@case
def model_efficientnet_v2() -> Case:
    blocks = [
        efficientnet.FusedMBConvConfig(2, 3, 2, 8, 16, 1),
        efficientnet.MBConvConfig(4, 3, 2, 16, 24, 2),
    ]
    return on_image(models.EfficientNet(blocks, 0.2, num_classes=CLASSES))


@case
def model_shufflenet_v2() -> Case:
    return on_image(models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], CLASSES))


@case
def model_squeezenet() -> Case:
    return on_image(models.SqueezeNet("1_1", CLASSES), size=50)


@case
def model_densenet() -> Case:
    return on_image(models.DenseNet(8, (2, 2), 16, num_classes=CLASSES))


@case
def model_regnet_y() -> Case:
    blocks = regnet.BlockParams([1, 1], [16, 32], [8, 8], [1.0, 1.0], [2, 2], se_ratio=0.25)
    return on_image(models.RegNet(blocks, CLASSES))


@case
def model_convnext() -> Case:
    blocks = [convnext.CNBlockConfig(16, 32, 1), convnext.CNBlockConfig(32, None, 1)]
    return on_image(models.ConvNeXt(blocks, layer_scale=1.0, num_classes=CLASSES))


@case(flows=["xnnpack", "coreml", "xnnpack-int8-dynamic"])
def model_vit() -> Case:
    return on_image(models.VisionTransformer(32, 8, 1, 2, 32, 64, num_classes=CLASSES))


@case
def model_swin() -> Case:
    # The second block of a stage is the one that shifts its windows.
    return on_image(models.SwinTransformer([4, 4], 16, [2], [2], [4, 4], num_classes=CLASSES))


@case
def model_fcn() -> Case:
    backbone = IntermediateLayerGetter(small_resnet(), {"layer2": "out"})
    return on_image(segmentation.FCN(backbone, segmentation.fcn.FCNHead(128, CLASSES)))


@case
def model_lraspp() -> Case:
    backbone = IntermediateLayerGetter(small_mobilenet_v3().features, {"1": "low", "3": "high"})
    return on_image(segmentation.LRASPP(backbone, 16, 24, CLASSES, inter_channels=16))


@case
def model_resnet_fpn() -> Case:
    layers = {"layer1": "0", "layer2": "1", "layer3": "2"}
    return on_image(BackboneWithFPN(small_resnet(), layers, [64, 128, 256], 16), size=64)


@case
def model_ssdlite() -> Case:
    return on_image(SSDLite())
