# /// script
# [tool.harness]
# tags = ["found", "extended"]
# ///
"""Bugs that generated programs found, one case for each cause."""

import torch
from torch import nn
from torch.nn import functional

from harness import Case, case

BATCH = torch.export.Dim("batch", min=2, max=8)


class Apply(nn.Module):
    """Calls the function on the inputs, and then on the weights."""

    def __init__(self, function, *weights):
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(nn.Parameter(one, requires_grad=False) for one in weights)

    def forward(self, *inputs):
        return self.function(*inputs, *self.weights)


def channels_last(*shape):
    return torch.randn(shape).to(memory_format=torch.channels_last)


# Found on 1.6.0: wrong results and crashes.


@case(flows=["portable"])
def found_trunc_of_large_integers() -> Case:
    """They pass through float32, as in `floor` and `ceil`."""
    return Case(Apply(torch.trunc), (torch.randint(2**50, (4, 8)),))


@case(flows=["portable"])
def found_alpha_with_zero_dim_first() -> Case:
    model = Apply(lambda x, y: torch.add(x, y, alpha=2))
    return Case(model, (torch.tensor(5.0).bfloat16(), torch.randn(2, 16).bfloat16()))


@case(flows=["xnnpack"])
def found_zero_dim_plus_number() -> Case:
    """The result has the wrong dtype."""
    return Case(Apply(lambda x: x + -3.0), (torch.tensor(40.0).bfloat16(),))


@case(flows=["xnnpack"])
def found_softmax_after_pool() -> Case:
    model = Apply(lambda x: functional.max_pool2d(x, 3, stride=1).softmax(3))
    return Case(model, (torch.randn(1, 6, 4, 5),))


@case(flows=["xnnpack"])
def found_addmm_beta() -> Case:
    model = Apply(lambda x, w, b: torch.addmm(b, x, w, beta=-1), torch.randn(3, 4), torch.randn(4))
    return Case(model, (torch.randn(2, 3),))


@case(flows=["portable"])
def found_float64_sum() -> Case:
    """It is only as precise as float32."""
    return Case(Apply(lambda x: x.sum(dim=[0])), (torch.randn(5, 4, dtype=torch.float64),))


@case(flows=["portable"])
def found_float64_group_norm() -> Case:
    """It is only as precise as float32."""
    model = Apply(lambda x: functional.group_norm(x, 2, eps=0.1))
    return Case(model, (2000 + 7000 * torch.rand(4, 8, 2, 2, dtype=torch.float64),))


@case(flows=["portable"])
def found_view_of_channels_last() -> Case:
    return Case(Apply(lambda x: x.unsqueeze(4)), (channels_last(2, 3, 5, 4),))


@case(flows=["xnnpack"])
def found_pad_of_one_channel() -> Case:
    """The result has the wrong shape."""

    def forward(x, weight):
        padded = functional.pad(x, [1, 1, 0, 1])
        return padded, functional.conv2d(padded, weight, padding=[2, 0])

    model = Apply(forward, torch.randn(1, 1, 3, 1).half())
    return Case(model, (channels_last(5, 1, 4, 1).half(),), dynamic_shapes=[({0: BATCH},)])


class TwoConvolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(4, 4, 3, padding=1, groups=4, bias=False)
        self.second = nn.Conv1d(4, 1, 2, stride=2)

    def forward(self, x):
        hidden = self.first(x)
        return hidden, self.second(hidden.clamp(0.0, 0.5))


@case(flows=["xnnpack-int8"])
def found_quantized_output_of_dynamic_size() -> Case:
    """It always has the largest size."""
    return Case(TwoConvolutions(), (torch.randn(5, 4, 8),), dynamic_shapes=[{0: BATCH}])


@case(flows=["portable"])
def found_empty_log_softmax() -> Case:
    """The runtime divides by zero."""
    return Case(
        Apply(lambda x, y: (x.log_softmax(1), -y)), (torch.randn(3, 0).bfloat16(), torch.randn(4))
    )


@case(flows=["xnnpack-int8"])
def found_quantized_weight_as_input() -> Case:
    """The runtime aborts."""
    model = Apply(lambda x, weight: functional.conv1d(x, weight, padding=2))
    return Case(model, (torch.randn(5, 5, 7), torch.randn(2, 5, 3)))


@case(flows=["xnnpack"])
def found_relu_after_relu6() -> Case:
    """The upper limit is lost."""
    model = Apply(lambda x, y: functional.relu6(x * y).clone().relu_())
    return Case(model, (2 + 4 * torch.rand(4, 6), 1 + torch.rand(6)))


@case(flows=["xnnpack", "xnnpack-int8"])
def found_bilinear_fractional_scale() -> Case:
    """The factor does not give a whole size."""
    model = Apply(lambda x: functional.interpolate(x, scale_factor=1.25, mode="bilinear"))
    return Case(model, (torch.randn(2, 5, 5, 5),))


@case(flows=["portable"])
def found_float64_times_number() -> Case:
    """The number is rounded to float32, as in `-` and `/`."""
    return Case(Apply(lambda x: x * 0.001), (torch.randn(4, 5, dtype=torch.float64),))


@case(flows=["portable"])
def found_log_softmax_of_channels_last() -> Case:
    return Case(Apply(lambda x: x.clamp(min=-1.5).log_softmax(3)), (channels_last(2, 8, 6, 4),))


# Found on 1.6.0: errors that are no refusal.


@case(flows=["xnnpack"])
def found_hardtanh_default_maximum() -> Case:
    return Case(Apply(lambda x: functional.hardtanh(x, -1.5, 1)), (2 * torch.randn(2, 5),))


@case(flows=["xnnpack"])
def found_two_batch_norms() -> Case:
    return Case(nn.Sequential(nn.BatchNorm1d(6), nn.BatchNorm1d(6)), (torch.randn(3, 6),))


@case(flows=["xnnpack-int8-dynamic"])
def found_dynamic_linear_of_channels_last() -> Case:
    return Case(nn.Linear(4, 4, bias=False), (channels_last(3, 4, 9, 4),))


@case(flows=["xnnpack-int8"])
def found_quantized_conv_then_transposed() -> Case:
    first = nn.Conv1d(4, 4, 1, groups=2)
    second = nn.ConvTranspose1d(4, 2, 3, stride=2, padding=1, output_padding=1, groups=2)
    return Case(nn.Sequential(first, second), (torch.randn(5, 4, 3),))


# Found on 0.7.0 or 1.1.0, and right on 1.6.0.


@case(flows=["xnnpack"])
def found_relu_after_broadcast_mul() -> Case:
    model = Apply(lambda x, y: functional.relu(x * y))
    return Case(model, (torch.randn(5, 9, 4, 8), torch.randn(4, 8)))


@case(flows=["xnnpack"], variants=["relu", "clamp"])
def found_int8_activation(variant) -> Case:
    model = Apply({"relu": torch.relu, "clamp": lambda x: x.clamp(min=1)}[variant])
    return Case(model, (torch.randint(-9, 10, (4, 5), dtype=torch.int8),))


@case(flows=["xnnpack"])
def found_norm_of_one_element() -> Case:
    """The result has the wrong shape."""
    return Case(Apply(lambda x: torch.linalg.vector_norm(x, dim=[-4])), (torch.rand(1, 6, 1, 8),))


@case(flows=["xnnpack"])
def found_instance_norm_dynamic_batch() -> Case:
    model = nn.InstanceNorm2d(8, affine=True)
    nn.init.uniform_(model.weight, 0.5, 2)
    return Case(model, (torch.randn(5, 8, 2, 2),), dynamic_shapes=[{0: BATCH}])


@case(flows=["portable"])
def found_zero_dim_input() -> Case:
    """The runtime aborts."""
    return Case(Apply(torch.add), (torch.randn(4), torch.tensor(3.0)))


@case(flows=["xnnpack"])
def found_negative_permutation() -> Case:
    return Case(Apply(lambda x: x.permute(-1, 0)), (torch.randn(5, 2),))


@case(flows=["xnnpack"])
def found_pool_size_in_a_list_of_one() -> Case:
    model = Apply(lambda x: functional.avg_pool2d(x, [1], stride=[2, 2], divisor_override=1))
    return Case(model, (torch.randn(3, 3, 6, 10),))


@case(flows=["xnnpack-to-backend"])
def found_weight_as_output() -> Case:
    model = Apply(lambda x, weight: (weight, functional.conv2d(x, weight)), torch.randn(3, 7, 2, 1))
    return Case(model, (torch.randn(4, 7, 4, 9),))


@case(flows=["portable"])
def found_float16_log_softmax() -> Case:
    return Case(Apply(lambda x: x.log_softmax(1)), (torch.randn(4, 3).half(),))


@case(flows=["xnnpack-int8"])
def found_quantized_add_alpha() -> Case:
    model = Apply(lambda x, y: torch.add(x, y, alpha=3).clamp(-1.5, 1))
    return Case(model, (torch.randn(3, 1, 3, 3), torch.randn(3, 1, 3, 3)))


@case(flows=["xnnpack"])
def found_log2_of_int8_sum() -> Case:
    model = Apply(lambda x: (x.abs() + 1).log2())
    return Case(model, (torch.randint(-9, 10, (4, 7), dtype=torch.int8),))


@case(flows=["portable"])
def found_instance_norm_of_few_values() -> Case:
    """It loses digits."""
    return Case(Apply(functional.instance_norm), (1 + torch.rand(14, 7, 5, 1) / 4,))


@case(flows=["xnnpack", "xnnpack-int8"])
def found_negative_padding() -> Case:
    model = Apply(lambda x: functional.pad(x, [-1, 1, 1, 2], value=0.5))
    return Case(model, (torch.randn(2, 3, 6, 2),))


@case(flows=["xnnpack-int8"])
def found_quantized_conv3d() -> Case:
    """The runtime aborts."""
    convolution = nn.Conv3d(1, 3, 3, padding="same", dilation=2, bias=False)
    return Case(nn.Sequential(nn.GELU("tanh"), convolution), (torch.randn(9, 1, 1, 4, 3),))


@case(flows=["xnnpack-int8"])
def found_quantized_bias_as_input() -> Case:
    """The runtime aborts."""

    def forward(x, bias, shift, weight):
        return functional.conv2d(shift + x, weight, bias, padding=[2, 0])

    model = Apply(forward, torch.randn(6, 6, 6, 3), torch.randn(8, 6, 3, 1))
    return Case(model, (torch.randn(6, 6, 6, 3), torch.randn(8)))


@case(flows=["xnnpack-to-backend"])
def found_conv3d_stride_in_a_list_of_one() -> Case:
    model = Apply(lambda x, w: functional.conv3d(x, w, stride=[2]), torch.randn(1, 1, 1, 1, 1))
    return Case(model, (torch.randn(5, 1, 3, 1, 9),))


@case(flows=["xnnpack"])
def found_batch_norm_after_conv3d() -> Case:
    model = nn.Sequential(nn.Conv3d(4, 8, 1, bias=False), nn.BatchNorm3d(8))
    return Case(model, (torch.randn(3, 4, 2, 4, 1),))


@case(flows=["xnnpack"])
def found_batch_norm_across_linear() -> Case:
    """It normalizes another dimension than the layer's features."""
    return Case(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm2d(2)), (torch.randn(6, 2, 2, 3),))


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 3, 3, groups=3)
        self.norm = nn.BatchNorm2d(3)

    def forward(self, x):
        hidden = self.convolution(x)
        return hidden, self.norm(hidden)


@case(flows=["xnnpack"])
def found_conv_returned_and_normed() -> Case:
    return Case(Normed(), (torch.randn(8, 3, 5, 8),))


@case(flows=["xnnpack"])
def found_empty_constant() -> Case:
    model = Apply(lambda x, empty: torch.cat([empty, x]), torch.randn(0, 4).half())
    return Case(model, (torch.randn(6, 4).half(),))


@case(flows=["xnnpack"])
def found_avg_pool_default_stride() -> Case:
    model = Apply(lambda x: functional.avg_pool2d(x, [3, 3], padding=1, count_include_pad=False))
    return Case(model, (torch.randn(3, 1, 3, 3),))


@case(flows=["xnnpack"])
def found_topk_scratch_memory() -> Case:
    return Case(Apply(lambda x: x.topk(1).values), (torch.randn(5, 4),))


@case(flows=["xnnpack"])
def found_one_sided_clamp_after_conv() -> Case:
    def forward(x, weight):
        return functional.conv2d(x, weight, padding=2, groups=5).clamp(min=0.25)

    return Case(Apply(forward, torch.randn(10, 1, 3, 3)), (torch.randn(1, 5, 4, 5),))
