"""Each case is a model and a stand-in for its program, right or wrong in a known way."""

import random
from collections import OrderedDict

import torch
from torch.nn import functional

from harness import Case, Tolerance, case
from harness.probe import values
from harness.probe.flows import BaseFlow


class StandIn(BaseFlow):
    name = "stand-in"
    shares_export = False

    def precision(self, case):
        return case.options.get("precision")

    def export(self, trial):
        return {}

    def make(self, programs, case, folder):
        return case.options["program"]

    def load(self, made, case):
        return lambda call: (made(*call.args), values.inputs_of(call))


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def pair(name, model, program, *inputs, precision=None, **options):
    chosen = {"program": program, "precision": precision}
    case(name=name, flows=["stand-in"])(
        lambda: Case(Apply(model), inputs, options=chosen, **options)
    )


def tanh_gelu(x):
    return functional.gelu(x, approximate="tanh")


def with_element(tensor, index, value):
    tensor = tensor.clone()
    tensor[index] = value
    return tensor


def running_sum(x):
    return torch.from_numpy(x.numpy().cumsum(dtype="float32")[-1:]).squeeze()


def deep(x, activation=torch.tanh):
    for weight in WEIGHTS:
        x = activation(x @ weight.to(x.dtype)) + x
    return x


def half_written(x, junk=None):
    out = torch.empty(8) if junk is None else torch.full((8,), junk)
    out[:4] = x[:4]
    return out


def ties_swapped(x):
    top = x.topk(3)
    return top.values, top.indices[[0, 2, 1]]


def masked(x, value=-1e9):
    return x.masked_fill(MASK > 0, value)


def scattered(x):
    return torch.zeros(3).scatter(0, torch.tensor([0, 0, 1]), x[:3])


def rms(x, eps):
    return x * (x.square().mean() + eps).rsqrt()


def own_rms(x):
    return rms(x, torch.finfo(x.dtype).eps)


def default_rms(x):
    return functional.rms_norm(x, x.shape)


def in_a_branch(function):
    return lambda x: torch.cond(x.abs().sum() > 0, function, torch.neg, (x,))


def through_state(x):
    """Noise has to survive views, writes in place and complex numbers."""
    state = x.new_zeros(2, 64)
    state[1].add_(deep(x))
    turned = torch.view_as_complex(state.view(64, 2)).conj() * 1j
    return deep(torch.view_as_real(turned).flatten()[64:].nan_to_num_())


@torch.inference_mode()
def reshaped(x):
    return deep(x).view(8, 8).T.reshape(64)


def low_bits_cleared(x):
    x = x * 2
    x.view(torch.int32).bitwise_and_(-(2**16))
    return x + 1


def by_expert(x, gain=1.0, order=lambda keys: keys.sort().indices):
    """Every order of the ties gives one result."""
    tokens = order((x > 0).float())
    return torch.zeros_like(x).index_put((tokens,), x[tokens].sin() * gain)


def boxes_and_scores(x, sign=1):
    return torch.cat([x.sigmoid() * 6400, (x * 1e-3 * sign).sigmoid()]).half()


def samples(x):
    return (x.tanh() * 32767).to(torch.int16)


def flat_mean(x):
    return running_sum(x) / len(x)


X = torch.randn(64)
WEIGHTS = torch.randn(20, 64, 64) / 8
LONG = torch.randn(16000)
TIED_ROW = torch.ones(40)
TAIL = torch.linspace(-3.5, -2, 32)
TIED = torch.tensor([5.0, 1.0, 9.0, 5.0, 5.0, 0.0])
MASK = (torch.arange(64) >= 16) * 1e4
LOWEST = torch.finfo(torch.float32).min
BIG = torch.tensor([2**60 + 1])
# Small enough for an epsilon to matter.
FAINT = X * 1e-3
SINGULAR = torch.diag(torch.tensor([1, 0.5, 1e-9]))

pair("right_same", torch.sin, torch.sin, X)
pair("right_other_formula", functional.gelu, lambda x: x * (1 + (x / 2**0.5).erf()) / 2, TAIL)
pair("right_long_sum", torch.sum, running_sum, torch.rand(10**6))
pair("right_cancellation", lambda x: x.var(), lambda x: (x - x.mean()).square().sum() / 63, X + 1e3)
pair("right_deep", deep, lambda x: deep(x.double()).float(), X)
pair("right_bf16", deep, lambda x: deep(x.float()).bfloat16(), X.bfloat16())
pair("right_fp16_flow", deep, lambda x: deep(x.half()).float(), X, precision="float16")
pair("right_inner_cast", lambda x: (x.half() * 1.1).float(), lambda x: x * 1.1, X)
pair(
    "right_cast_of_rounded",
    lambda x: deep(x).half().float(),
    lambda x: (deep(x) * (1 + 1e-6)).half().float(),
    X.expand(64, 64) * X[:, None],
)
pair("right_infinite", lambda x: x / 0, lambda x: x / 0, X)
pair("right_nan", torch.log, torch.log, X)
pair("right_container", lambda x: OrderedDict(a=x, b=[x]), lambda x: {"b": (x,), "a": x}, X)
pair("right_chosen", tanh_gelu, functional.gelu, TAIL, tolerance=Tolerance(atol=1e-3))
pair("right_default_eps", default_rms, lambda x: rms(x.double(), 2**-23).float(), FAINT)
pair("right_deep_eps", lambda x: deep(own_rms(x)), lambda x: deep(own_rms(x).double()).float(), X)
pair("right_through_state", through_state, lambda x: through_state(x.double()).float(), X)
pair("right_inference_mode", reshaped, lambda x: reshaped(x.double()).float(), X)
pair("right_in_a_branch", in_a_branch(deep), lambda x: deep(x.double()).float(), X)

pair("right_samples", lambda x: samples(x * 1.1), lambda x: samples(x.double() * 1.1), LONG)
pair(
    "right_unused_draw",
    lambda x: (torch.rand(1), deep(x))[1],
    lambda x: deep(x.double()).float(),
    X,
)
pair("right_flat_mean", torch.mean, flat_mean, torch.full((50176,), 0.485))

pair("right_order_of_ties", by_expert, lambda x: by_expert(x, order=torch.argsort), X)
pair("free_many_ties", lambda x: (x * 1.1).topk(9)[1], lambda x: torch.arange(9) * 4, TIED_ROW)
pair("free_normal", torch.randn_like, torch.randn_like, LONG)
pair("free_rare", lambda x: torch.bernoulli(x * 0 + 0.01), lambda x: (x > 2.3).float(), LONG)
pair("free_random", lambda x: x + torch.rand(64), lambda x: x + torch.rand(64), X)
pair("free_coin", lambda x: torch.rand(64) < 0.99, lambda x: torch.rand(64) < 0.5, X)
pair("free_python", lambda x: x + random.random(), lambda x: x + 2, X)
pair("free_empty", half_written, lambda x: half_written(x, 123.0), X)
pair("free_ties", lambda x: x.topk(3), ties_swapped, TIED)
pair("free_order", lambda x: x.topk(5, sorted=False)[0], lambda x: x.topk(5)[0][[3, 0, 4, 1, 2]], X)
pair("free_duplicates", scattered, lambda x: with_element(scattered(x), 0, x[0]), X)

pair("wrong_after_ties", by_expert, lambda x: by_expert(x, 1.001), X)
pair("wrong_under_dither", lambda x: x + 1e-5 * torch.rand(64), lambda x: x * 1.01, X)
pair("wrong_small_channel", boxes_and_scores, lambda x: boxes_and_scores(x, -9), X)
pair("wrong_large_input", lambda x: x / 255, lambda x: x / 240, (X * 255).bfloat16())
pair("wrong_samples", samples, lambda x: samples(x * 1.001), LONG)
pair("wrong_count", lambda x: x + (x * 0 + 1).sum() % 8, lambda x: x + 1e-4, X)
pair("wrong_twice", lambda x: (x + 1, x + 2, x + 3), lambda x: (x, x + 2, x), X, then=[(-X,)])
pair("wrong_gelu", tanh_gelu, functional.gelu, TAIL)
pair("wrong_gelu_wide", tanh_gelu, functional.gelu, X * 3)
pair("wrong_gelu_tiny", lambda x: tanh_gelu(x) * 1e-9, lambda x: functional.gelu(x) * 1e-9, TAIL)
pair("wrong_gelu_deep", lambda x: deep(tanh_gelu(x)), lambda x: deep(functional.gelu(x)), X)
pair("wrong_beside_huge", lambda x: x * 1.1, lambda x: x * 1.1 + 1e-3, with_element(X, 0, -1e9))
pair("wrong_one_element", torch.sin, lambda x: with_element(x.sin(), 7, 0.123), X)
pair("wrong_fp16_unasked", deep, lambda x: deep(x.half()).float(), X)
pair("wrong_fp16_flow", deep, lambda x: deep(x, torch.sin), X, precision="float16")
pair("wrong_bf16", torch.sin, lambda x: x.sin() * 1.2, X.bfloat16())
pair("wrong_rounding", torch.round, lambda x: (x + 0.5).floor(), torch.tensor([0.5, 1.5, 2.5]))
pair("wrong_integer", lambda x: x + 0, lambda x: x - 1, BIG)
pair("wrong_bool", lambda x: x <= 5, lambda x: x < 5, TIED)
pair("wrong_argmax", lambda x: x[3:].argmax(), lambda x: torch.tensor(1), TIED)
pair("wrong_beside_random", lambda x: (torch.rand(2), x + 0), lambda x: (torch.rand(2), -x), X)
pair("wrong_beside_empty", half_written, lambda x: half_written(-x, 123.0), X)
pair("wrong_beside_ties", lambda x: x.topk(3), lambda x: (TIED[[2, 0, 0]], TIED[:3].long()), TIED)
pair("wrong_unordered", lambda x: x.topk(5, sorted=False)[0], lambda x: x.topk(6)[0][1:], X)
pair("wrong_second_call", torch.abs, lambda x: x, X.abs(), then=[(X,)])
pair("wrong_lost_mutation", lambda x: x.add_(1) * 2, lambda x: (x + 1) * 2, X)
pair("wrong_clobbered_input", lambda x: x + 1, lambda x: x.add_(1), X)
pair("wrong_mostly_masked", lambda x: masked(tanh_gelu(x)), lambda x: masked(functional.gelu(x)), X)
pair("wrong_added_mask", lambda x: tanh_gelu(x) - MASK, lambda x: functional.gelu(x) - MASK, X)
pair(
    "wrong_at_dtype_limit",
    lambda x: masked(x, torch.finfo(x.dtype).min),
    lambda x: masked(-x, LOWEST),
    X,
)
pair(
    "wrong_half_input",
    lambda x, h: tanh_gelu(x) * h,
    lambda x, h: functional.gelu(x) * h,
    X,
    X.half(),
)
pair("wrong_dropped_cast", lambda x: x.bfloat16().float(), torch.clone, X)
pair("wrong_threshold", lambda x: x <= 0.1, lambda x: x < 0.1, torch.tensor([0, 0.1, 0.2]))
pair("wrong_tie_repeated", lambda x: x.topk(3)[1], lambda x: torch.tensor([2, 4, 4]), TIED)
pair("wrong_tie_out_of_range", lambda x: x.topk(3)[1], lambda x: torch.tensor([2, -99, 4]), TIED)
pair(
    "wrong_unordered_rows",
    lambda x: x.topk(3, sorted=False)[0],
    lambda x: x.topk(3)[0].flip(0),
    X.view(2, 32),
)
pair("wrong_default_eps", default_rms, lambda x: rms(x, 1e-6), FAINT)
pair("wrong_no_eps", default_rms, lambda x: rms(x, 0), FAINT)
pair("wrong_finfo_eps", own_rms, lambda x: rms(x, 1e-6), FAINT)
pair("wrong_eps_bf16", own_rms, lambda x: rms(x, 1e-6), (X / 10).bfloat16())
pair(
    "wrong_eps_fp16_flow",
    lambda x: x + torch.finfo(x.dtype).eps * 1e6,
    torch.clone,
    X,
    precision="float16",
)
pair("wrong_eps_in_a_branch", in_a_branch(default_rms), lambda x: rms(x, 1e-6), FAINT)
pair("wrong_dtype_branch", lambda x: x * (2 if x.dtype == torch.float32 else 3), lambda x: x * 3, X)
pair("wrong_default_limit", lambda x: (x / 0).nan_to_num().abs().log(), torch.ones_like, X)
pair("wrong_default_cutoff", lambda x: torch.linalg.pinv(x).sum(), torch.sum, SINGULAR)
pair("wrong_beside_bit_cast", low_bits_cleared, lambda x: x * 2 + 1, X)
pair("nan_for_random", lambda x: x + torch.rand(64), lambda x: x * torch.nan, X)
pair("nan_lost", torch.log, lambda x: x.log().nan_to_num(), X)
pair("nan_gained", torch.sin, lambda x: with_element(x.sin(), 3, float("nan")), X)
pair("nan_sign_of_infinity", lambda x: x / 0, lambda x: -x / 0, X)
pair("shape", torch.sin, lambda x: x.sin()[None], X)
pair("dtype", torch.sin, lambda x: x.sin().double(), X)
pair("structure_short", lambda x: (x, x), lambda x: (x,), X)
pair("structure_keys", lambda x: {"a": x}, lambda x: {"b": x}, X)
pair("structure_none", lambda x: (x, None), lambda x: (x, x), X)

pair("vacuous_noise", lambda x: (x + 1e9) - 1e9 + x, lambda x: x + 1, X)
pair("vacuous_zeros", lambda x: x * 0, torch.zeros_like, X)
pair("vacuous_nan", lambda x: x * torch.nan, lambda x: x * torch.nan, X)
pair("vacuous_empty", lambda x: x[:0], lambda x: x[:0], X)
pair(
    "right_float64_cancellation",
    lambda x: x - x.tanh(),
    lambda x: x - x.tanh().nextafter(x),
    X.double() / 4,
)
pair("wrong_float64_in_float32", torch.tanh, lambda x: x.float().tanh().double(), X.double())
