"""Each is named for the package whose code raises."""

import traceback

import torch

from harness import Case, case


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@case(flows=["portable"])
def executorch_refuses_an_operator():
    return Case(Apply(lambda x: x.cummax(0).values), (torch.randn(4),))


@case(flows=["portable"])
def torch_refuses_a_branch():
    return Case(Apply(lambda x: x + 1 if x.sum() > 0 else x), (torch.randn(4),))


@torch.library.custom_op("team::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


@twice.register_fake
def _(x):
    if any("run_decompositions" in frame.name for frame in traceback.extract_stack()):
        torch._check(False, lambda: "it cannot be decomposed")
    return torch.empty_like(x)


@case(flows=["portable"])
def torch_raises_when_executorch_calls_it():
    return Case(Apply(twice), (torch.randn(4),))
