# /// script
# [tool.harness]
# tags = ["features", "extended"]
# flows = ["portable", "xnnpack", "saved"]
# ///
"""Control flow operators, each called so that every path is taken."""

import torch
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.while_loop import while_loop

from harness import Case, case


class Cond(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.positive, self.negative = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)

    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: self.positive(x), lambda x: self.negative(x), (x,))


class NestedCond(torch.nn.Module):
    def forward(self, x):
        def inner(x):
            return torch.cond(x.max() > 2, lambda x: x.sin(), lambda x: x.cos(), (x,))

        return torch.cond(x.sum() > 0, inner, lambda x: x * 2, (x,))


class CondOnSize(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.size(0) > 4, lambda x: x + 1, lambda x: x * 2, (x,))


class Map(torch.nn.Module):
    def forward(self, rows, shift):
        return map_rows(lambda row, shift: (row + shift).relu(), rows, shift)


class WhileLoop(torch.nn.Module):
    def forward(self, steps, x):
        return while_loop(lambda n, x: n > 0, lambda n, x: (n - 1, x * 0.5 + 1), (steps, x))[1]


class Scan(torch.nn.Module):
    def forward(self, start, rows):
        def step(state, row):
            return (state + row).tanh(), state * row

        return torch._higher_order_ops.scan(step, start, rows)


class GradModeRegion(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            gate = x.sigmoid()
        with torch.autocast("cpu", enabled=False):
            return self.linear(x) * gate


@case(variants=["strict", "nonstrict"])
def feature_cond(mode: str) -> Case:
    x = torch.rand(2, 4)
    return Case(Cond(), (x,), strict=mode == "strict", then=[(-x,)])


@case(variants=["strict", "nonstrict"])
def feature_nested_cond(mode: str) -> Case:
    x = torch.rand(2, 4)
    return Case(NestedCond(), (x,), strict=mode == "strict", then=[(x + 2,), (-x,)])


@case(variants=["strict", "nonstrict"])
def feature_cond_on_size(mode: str) -> Case:
    shapes = ({0: torch.export.Dim("rows", min=2, max=8)},)
    return Case(CondOnSize(), (torch.randn(3, 4),), dynamic_shapes=shapes, strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_map(mode: str) -> Case:
    return Case(Map(), (torch.randn(3, 4), torch.randn(4)), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_while_loop(mode: str) -> Case:
    first, *further = [(torch.tensor(steps), torch.randn(4)) for steps in (3, 1, 5)]
    return Case(WhileLoop(), first, strict=mode == "strict", then=further)


@case(variants=["strict", "nonstrict"], needs=["torch>=2.9"])
def feature_scan(mode: str) -> Case:
    return Case(Scan(), (torch.randn(4), torch.randn(5, 4)), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_grad_mode_region(mode: str) -> Case:
    return Case(GradModeRegion(), (torch.randn(2, 4),), strict=mode == "strict")
