"""Programs that each release makes and keeps, for later runtimes to run."""

# /// script
# [tool.harness]
# tags = ["old-files", "extended"]
# flows = ["portable", "xnnpack"]
# ///

import torch
from torch import nn

from harness import Case, case


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)
        self.register_buffer("total", torch.zeros(2, 8))

    def forward(self, x):
        self.total.add_(x)
        return self.project(self.total)


class Branch(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,))


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(16, 8)
        self.norm = nn.LayerNorm(8)

    def forward(self, tokens):
        vectors = self.norm(self.table(tokens))
        weights = (vectors @ vectors.transpose(1, 2)).softmax(-1)
        return weights @ vectors, vectors.argmax(-1)


@case(flows=["portable", "xnnpack", "xnnpack-int8"])
def kept_convnet() -> Case:
    features = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Conv2d(8, 8, 3, groups=8)]
    model = nn.Sequential(*features, nn.Hardtanh(), nn.Flatten(), nn.Linear(32, 4))
    return Case(model, (torch.randn(1, 3, 10, 10),))


@case
def kept_dynamic_batch() -> Case:
    model = nn.Sequential(nn.Linear(8, 16), nn.Sigmoid(), nn.Linear(16, 4))
    batch = torch.export.Dim("batch", min=2, max=8)
    return Case(model, (torch.randn(4, 8),), dynamic_shapes=({0: batch},))


@case
def kept_attention() -> Case:
    return Case(Lookup(), (torch.randint(16, (2, 5)),))


@case
def kept_state() -> Case:
    first, second = torch.randn(2, 8), torch.randn(2, 8)
    return Case(Accumulator(), (first,), then=[(second,)], export_context=torch.no_grad)


@case(flows=["portable"])
def kept_branch() -> Case:
    return Case(Branch(), (torch.rand(4),), then=[(-torch.rand(4),)])
