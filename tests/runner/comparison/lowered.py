"""Features that only a real program shows."""

import torch

from harness import Call, Case, case
from harness.probe.flows.xnnpack import Xnnpack


class Doubling(Xnnpack):
    """A team's flow whose pass is wrong."""

    name = "doubling"

    def passes(self, case):
        from executorch.exir.pass_base import ExportPass

        class Twice(ExportPass):
            def call_operator(self, op, args, kwargs, meta):
                if "add" in str(op):
                    args = (args[0], args[0])
                return super().call_operator(op, args, kwargs, meta)

        return [Twice()]


class Add(torch.nn.Module):
    def forward(self, x, y):
        return x + y


class Nested(torch.nn.Module):
    def forward(self, pair, cache, *, scale, shift):
        cache.add_(pair["a"])
        return {"sum": cache * scale - shift, "rest": [pair["b"].sin(), None]}

    def negate(self, x):
        return -x


class Shortcut(torch.nn.Module):
    """Right at the example's size, and wrong at some others."""

    def __init__(self, sizes):
        super().__init__()
        self.sizes = sizes

    def forward(self, x):
        wrong = not torch.compiler.is_compiling() and x.shape[0] in self.sizes
        return x * (3 if wrong else 2)


class Pairs(torch.nn.Module):
    def forward(self, x):
        return x.view(-1, 2).sum(1)


@case(flows=["doubling", "xnnpack-to-backend", "saved", "compile", "coreml-whole-module"])
def add():
    batch = torch.export.Dim("batch", min=2, max=8)
    inputs = (torch.randn(4, 3), torch.randn(4, 3))
    return Case(Add(), inputs, dynamic_shapes=({0: batch}, {0: batch}))


@case(flows=["portable"])
def nested():
    a, b, cache, scale, shift = torch.randn(5, 3).unbind()
    return Case(
        Nested(),
        ({"a": a.clone(), "b": b.clone()}, cache.clone()),
        kwargs={"scale": scale.clone(), "shift": shift.clone()},
        then=[
            Call(({"b": a + 1, "a": b + 1}, cache + 1), {"shift": scale + 1, "scale": shift + 1}),
            Call((a + 2,), method="negate"),
        ],
    )


@case(flows=["portable"])
def wrong_at_the_maximum():
    rows = torch.export.Dim("rows", min=2, max=40)
    return Case(Shortcut([40]), (torch.randn(5),), dynamic_shapes=({0: rows},))


@case(flows=["portable"])
def wrong_when_odd():
    rows = torch.export.Dim("rows", min=8, max=32)
    return Case(Shortcut(range(1, 32, 2)), (torch.randn(8),), dynamic_shapes=({0: rows},))


@case(flows=["portable"])
def even_sizes():
    half = torch.export.Dim("half", min=2, max=9)
    return Case(Pairs(), (torch.randn(8),), dynamic_shapes=({0: 2 * half},))


@case(flows=["xnnpack-int8", "xnnpack-int8-dynamic"])
def quantized():
    layers = [torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8)]
    return Case(torch.nn.Sequential(*layers), (torch.randn(4, 32),))


@case(flows=["portable"])
def inputs_not_a_tuple():
    return Case(Add(), torch.ones(2))


@case(flows=["portable", "xla"], needs=["executorch>=99"])
def from_the_future():
    raise AssertionError


class Thirds(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] % 3 == 0 else x * 3


@case(flows=["portable"])
def guarded_sizes():
    x, shapes = torch.randn(9), torch.export.ShapesCollection()
    shapes[x] = {0: torch.export.Dim.AUTO}
    return Case(Thirds(), (x,), dynamic_shapes=shapes)


@case(flows=["portable"], variants=["context", "option", "size"])
def faulty(variant):
    mistakes = {
        "context": {"export_context": torch.no_grad()},
        "option": {"options": {"edge": {"typo": 1}}},
        "size": {"then": [(torch.ones(3),)]},
    }
    return Case(torch.nn.ReLU(), (torch.ones(2),), **mistakes[variant])
