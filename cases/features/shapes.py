# /// script
# [tool.harness]
# tags = ["features", "extended"]
# flows = ["portable", "xnnpack", "saved"]
# ///
"""Sizes that depend on the inputs' sizes, or on their values."""

import torch
from torch.export import Dim

from harness import Case, case


class BooleanMask(torch.nn.Module):
    def forward(self, x):
        return x[x > 0] * 2


class NonzeroRows(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)

    def forward(self, x):
        return self.linear(x.index_select(0, (x[:, 0] > 0).nonzero()[:, 0]))


class SliceByValue(torch.nn.Module):
    def forward(self, x, count):
        rows = count.item()
        torch._check(rows >= 1)
        torch._check(rows <= x.size(0))
        return x[:rows] + 1


class Differences(torch.nn.Module):
    def forward(self, edges, weights):
        return (edges[1:] - edges[:-1]) * weights


class SizeArithmetic(torch.nn.Module):
    def forward(self, x):
        flat = x.reshape(x.size(0) * x.size(1))
        return flat / x.size(0) + torch.arange(flat.size(0))


@case(variants=["strict", "nonstrict"])
def feature_boolean_mask(mode: str) -> Case:
    x = torch.randn(4, 5)
    return Case(BooleanMask(), (x,), strict=mode == "strict", then=[(x.abs(),), (-x.abs(),)])


@case(variants=["strict", "nonstrict"])
def feature_nonzero_rows(mode: str) -> Case:
    x = torch.randn(9, 4)
    return Case(NonzeroRows(), (x,), strict=mode == "strict", then=[(-x,), (x.abs(),)])


@case(variants=["strict", "nonstrict"])
def feature_slice_by_value(mode: str) -> Case:
    first, *further = [(torch.randn(6, 3), torch.tensor(rows)) for rows in (3, 1, 6)]
    return Case(SliceByValue(), first, strict=mode == "strict", then=further)


@case(variants=["strict", "nonstrict"])
def feature_derived_dimension(mode: str) -> Case:
    bins = Dim("bins", min=2, max=20)
    return Case(
        Differences(),
        (torch.randn(7), torch.randn(6)),
        dynamic_shapes=({0: bins + 1}, {0: bins}),
        strict=mode == "strict",
    )


@case(variants=["strict", "nonstrict"])
def feature_size_arithmetic(mode: str) -> Case:
    return Case(
        SizeArithmetic(),
        (torch.randn(3, 5),),
        dynamic_shapes=({0: Dim("rows", max=8), 1: Dim("columns", max=9)},),
        strict=mode == "strict",
    )


@case(variants=["strict", "nonstrict"])
def feature_dynamic_image(mode: str) -> Case:
    return Case(
        torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.ReLU()),
        (torch.randn(1, 3, 8, 10),),
        dynamic_shapes=({2: Dim("height", min=4, max=24), 3: Dim("width", min=4, max=32)},),
        strict=mode == "strict",
    )
