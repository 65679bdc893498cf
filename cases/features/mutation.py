# /// script
# [tool.harness]
# tags = ["features", "extended"]
# flows = ["portable", "xnnpack", "saved"]
# ///
"""Buffers and inputs that a call changes. State shows only from the second call on."""

import torch

from harness import Case, case


class RunningMean(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))

    def forward(self, x):
        self.total.add_(x)
        self.count.add_(1)
        return self.total / self.count


class SlidingWindow(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.zeros(3, 4))

    def forward(self, x):
        self.window.copy_(torch.cat([self.window[1:], x[None]]))
        return self.window * 2


class LearnedState(torch.nn.Module):
    """What it stores comes from a parameter, and so requires a gradient during export."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)
        self.register_buffer("state", torch.zeros(2, 4))

    def forward(self, x):
        self.state[0] = self.linear(x)
        self.state[1] += x
        return self.state.sum(0)


class MutatedInput(torch.nn.Module):
    def forward(self, x, step):
        x.add_(step)
        return x * step


class CacheAsInput(torch.nn.Module):
    def forward(self, cache, position, row):
        cache.index_copy_(0, position, row)
        return cache.sum(0)


class MutatedView(torch.nn.Module):
    def forward(self, x):
        copy = x.clone()
        copy[:, 1:3].mul_(2)
        copy.t()[0].zero_()
        return copy


def three_calls(model: torch.nn.Module, mode: str) -> Case:
    first, *further = [(torch.randn(4),) for _ in range(3)]
    return Case(model, first, strict=mode == "strict", then=further)


@case(variants=["strict", "nonstrict"])
def feature_mutated_buffers(mode: str) -> Case:
    return three_calls(RunningMean(), mode)


@case(variants=["strict", "nonstrict"])
def feature_sliding_window(mode: str) -> Case:
    return three_calls(SlidingWindow(), mode)


@case(variants=["strict", "nonstrict"])
def feature_learned_state(mode: str) -> Case:
    return three_calls(LearnedState(), mode)


@case(variants=["strict", "nonstrict"])
def feature_mutated_input(mode: str) -> Case:
    return Case(MutatedInput(), (torch.randn(2, 4), torch.randn(4)), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_cache_as_input(mode: str) -> Case:
    first, second = [(torch.randn(5, 4), torch.tensor([at]), torch.randn(1, 4)) for at in (1, 4)]
    return Case(CacheAsInput(), first, strict=mode == "strict", then=[second])


@case(variants=["strict", "nonstrict"])
def feature_mutated_view(mode: str) -> Case:
    return Case(MutatedView(), (torch.randn(3, 4),), strict=mode == "strict")
