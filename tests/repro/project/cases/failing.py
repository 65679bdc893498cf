import layers
import torch
from layers import WIDTH, Apply

from harness import Call, Case, case


class Accumulator(torch.nn.Module):
    """Wrong only from its second call on, and only in one output."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(WIDTH))

    def forward(self, x, *, step):
        late = layers.activation(self.total * 1)
        self.total.add_(step)
        return {"fine": x + 1, "late": late}


@case(variants=["2"], flows=["xnnpack"])
def stateful(scale: str) -> Case:
    x, step = torch.randn(WIDTH), int(scale) * torch.randn(WIDTH)
    if not scale:
        return Case(Accumulator(), (x,))
    return Case(Accumulator(), (x,), kwargs={"step": step}, then=[Call((x,), {"step": step})])


@case(flows=["xnnpack"])
def wrong_when_long() -> Case:
    from harness import Case

    rows = torch.cat([torch.zeros(2, WIDTH), torch.zeros(2, WIDTH)])
    model = Apply(lambda x: layers.activation((x + 0.5) * x.shape[0] - 2))
    return Case(model, (rows,), dynamic_shapes=(({0: torch.export.Dim("n", min=3, max=9)},),))


@case(flows=["xnnpack"])
def hidden_by_its_output() -> Case:
    return Case(Apply(lambda x: x + 1e-9 * layers.activation(x * 2)), (torch.randn(WIDTH),))


@case(flows=["aborts", "opaque", "only-in-harness"])
def waves() -> Case:
    return Case(Apply(lambda x: (x.abs().sin().cos() + 1).exp().neg()), (torch.randn(3),))


@case(flows=["portable"])
def branches_on_data() -> Case:
    return Case(Apply(lambda x: x + 1 if x.sum() > 0 else x), (torch.randn(3),))


@case(flows=["xnnpack"])
def fine() -> Case:
    return Case(torch.nn.ReLU(), (torch.randn(3),))


@case(flows=["xnnpack-to-backend", "xnnpack-int8", "saved", "remembers"])
def dense() -> Case:
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
    return Case(model, (torch.randn(2, 4),), then=[(3 * torch.randn(2, 4),)])


@case(flows=["xnnpack-int8"])
def variadic() -> Case:
    rows = {0: torch.export.Dim("rows", min=2, max=9)}
    args = torch.randn(3, 4), torch.randn(3, 4)
    return Case(Apply(torch.add), args, dynamic_shapes=((rows, rows),))


class TwoFaced(torch.nn.Module):
    def forward(self, x):
        return x * 2

    def bump(self, x):
        x.add_(1 + torch.compiler.is_compiling())
        return x * 0


@case(flows=["portable"])
def writes_its_input() -> Case:
    return Case(TwoFaced(), (torch.randn(3),), then=[Call((torch.randn(3),), method="bump")])


class Decoder(torch.nn.Module):
    def forward(self, x):
        return x * 2

    def decode(self, tokens):
        beyond_five = torch.arange(tokens.shape[0]) >= 5
        return tokens + beyond_five * int(torch.compiler.is_compiling())


@case(flows=["portable"])
def other_method_is_wrong_when_long() -> Case:
    return Case(
        Decoder(),
        (torch.randn(3),),
        then=[Call((torch.randn(4),), method="decode")],
        method_dynamic_shapes={"decode": {"tokens": {0: torch.export.Dim("n", max=9)}}},
    )


@case(flows=["compile"])
def differs_when_compiled() -> Case:
    return Case(Apply(lambda x: x + int(torch.compiler.is_compiling())), (torch.randn(3),))


@case(flows=["xnnpack"])
def residual() -> Case:
    first, second, norm = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16), torch.nn.LayerNorm(16)
    model = Apply(lambda x: x + second(layers.activation(first(norm(x)).relu_() - 1)))
    model.layers = torch.nn.ModuleList([first, second, norm])
    return Case(model, (torch.randn(4, 16),))
