import torch

WIDTH = 8


def activation(x):
    # XNNPACK computes the exact form instead.
    return torch.nn.functional.gelu(x, approximate="tanh")


def never_used():
    return "left out"


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)
