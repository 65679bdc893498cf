"""Makes each model in each number format, plants the bugs, and keeps what XNNPACK computes."""

import copy
import functools
import sys

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

from benchmarks.planted import bugs
from harness.probe.runtime import register_quantized_kernels

FORMATS = ("float32", "float16", "bfloat16", "int8-static", "int8-dynamic", "4-bit")
# The bug, the layer that gets it, and the size that it aims at, in multiples of the real error.
_PLANS = (
    (bugs.gain, 0.0, 12),
    (bugs.channel, 1.0, 12),
    (bugs.bias, 0.5, 15),
    (bugs.one_bias, 0.0, 20),
    (bugs.remainder, 0.5, None),
    (bugs.activation, 0.0, None),
)


def build(architecture, form):
    """The model that results are judged against, and its input."""
    torch.manual_seed(0)
    model, x = architecture()
    model.eval()
    if form == "4-bit":
        config = Int8DynamicActivationIntxWeightConfig(
            weight_dtype=torch.int4, weight_granularity=PerGroup(32)
        )
        quantize_(model, config)
    elif form.startswith("int8"):
        config = xnnpack_quantizer.get_symmetric_quantization_config(
            is_per_channel=True, is_dynamic=form == "int8-dynamic"
        )
        quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
        prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), quantizer)
        prepared(x)
        model = convert_pt2e(prepared)
    else:
        dtype = getattr(torch, form)
        model, x = model.to(dtype), x.to(dtype) if x.is_floating_point() else x
    return model, x


@torch.no_grad()
def results(model, x):
    """XNNPACK's result for the sound program, under "sound", and for each bug under its name."""
    register_quantized_kernels()
    program = torch.export.export(unwrap_tensor_subclass(copy.deepcopy(model)), (x,))
    expected = model(x)
    found = {"sound": _on_xnnpack(program, x)}
    error = real_error(found["sound"], expected, program)
    found["real error"] = error
    for bug, position, size in _PLANS:
        name, faulty = f"{bug.__name__}@{position}", copy.deepcopy(program)
        plant = functools.partial(bug, faulty, bugs.layer(faulty, position))
        if size:
            _plant_about(size * error, plant, faulty, x, expected)
        else:
            plant()
        faulty.graph_module.recompile()
        try:
            found[name] = _on_xnnpack(faulty, x)
        except Exception as refusal:
            print(f"{name} does not run: {refusal!r:.100}", file=sys.stderr)
    return found


def distance(actual, expected):
    return float((actual.double() - expected.double()).abs().nan_to_num(nan=torch.inf).max())


def real_error(actual, expected, program):
    """At least one step of the output's number format, since a sound result is often exact."""
    last = program.graph.output_node().args[0][0]
    step = torch.finfo(expected.dtype).eps / 2 * float(expected.abs().max())
    if last.target is torch.ops.quantized_decomposed.dequantize_per_tensor.default:
        step = last.args[1]
    return max(distance(actual, expected), step)


def _plant_about(wanted, plant, program, x, expected):
    """Plant as much of a bug as moves eager's result by about `wanted`."""
    module, amount = program.module(), 0.05
    tensors = [*program.state_dict.values(), *program.constants.values()]
    sound = [tensor.clone() for tensor in tensors]
    for _ in range(6):
        for tensor, original in zip(tensors, sound, strict=True):
            tensor.copy_(original)
        plant(amount)
        moved = distance(module(x), expected)
        if 0.9 < moved / wanted < 1.2:
            return
        amount = min(amount * (wanted / moved if moved else 8), 50)


def _on_xnnpack(program, x):
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    loaded = Runtime.get().load_program(edge.to_executorch().buffer)
    return loaded.load_method("forward").execute([x])[0].clone()
