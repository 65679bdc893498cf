"""The packages under test, and their companions."""

# Each pins or is built against the other, so their two versions place a stack in time.
CORE = ("executorch", "torch")
# A fault in one of these is upstream's. The likeliest culprit comes first.
UNDER_TEST = (*CORE, "torchao", "coremltools")
# PyTorch's indexes serve these, each built for one torch.
BUILT_FOR_TORCH = (*CORE, "torchvision", "torchaudio", "torchao")
REPOSITORIES = {
    "torch": "pytorch/pytorch",
    "executorch": "pytorch/executorch",
    "torchao": "pytorch/ao",
    "torchvision": "pytorch/vision",
    "torch-xla": "pytorch/xla",
    "coremltools": "apple/coremltools",
    "nncf": "openvinotoolkit/nncf",
    "onnx": "onnx/onnx",
    "onnx-ir": "onnx/ir-py",
    "onnxruntime": "microsoft/onnxruntime",
    "onnxscript": "microsoft/onnxscript",
    "openvino": "openvinotoolkit/openvino",
}
