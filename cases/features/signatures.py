# /// script
# [tool.harness]
# tags = ["features", "extended"]
# flows = ["portable", "xnnpack", "saved"]
# ///
"""The forms that a program's inputs, outputs and methods take."""

import torch

from harness import Call, Case, case


class Keywords(torch.nn.Module):
    def forward(self, x, *, scale, shift):
        return x * scale - shift


class Nested(torch.nn.Module):
    def forward(self, batch, pair):
        mixed = batch["image"] * pair[0] - batch["extras"][1]
        return {"mixed": mixed, "parts": (batch["extras"][0] + pair[1], [mixed.relu()])}


class Constants(torch.nn.Module):
    def forward(self, x, repeats, scale, negate, absent):
        return x.repeat(repeats) * (-scale if negate and absent is None else scale)


class AliasedOutputs(torch.nn.Module):
    def forward(self, x, unused):
        doubled = x + x
        return doubled, x, doubled, doubled.view(-1)


class TiedWeights(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(10, 4), torch.nn.Linear(4, 10, bias=False)
        self.head.weight = self.embedding.weight
        self.plain_attribute = torch.randn(4)
        self.register_buffer("scale", torch.randn(4), persistent=False)

    def forward(self, tokens):
        return self.head(self.embedding(tokens) * self.scale + self.plain_attribute)


class Autoencoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = torch.nn.Linear(8, 3), torch.nn.Linear(3, 8)

    def encode(self, x):
        return self.encoder(x).relu()

    def decode(self, code):
        return self.decoder(code)

    def forward(self, x):
        return self.decode(self.encode(x))


@case(variants=["strict", "nonstrict"])
def feature_keyword_inputs(mode: str) -> Case:
    x, scale, shift = torch.randn(3, 4), torch.randn(4), torch.randn(4)
    # Not in the signature's order, and alike in shape, so that a swap shows only in the values.
    kwargs = {"shift": shift, "scale": scale}
    return Case(Keywords(), (x,), kwargs=kwargs, strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_nested_inputs(mode: str) -> Case:
    batch = {"image": torch.randn(2, 3), "extras": [torch.randn(2, 3), torch.randn(2, 3)]}
    return Case(Nested(), (batch, (torch.randn(3), torch.randn(3))), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_constant_inputs(mode: str) -> Case:
    return Case(Constants(), (torch.randn(3), 2, 0.5, True, None), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_aliased_outputs(mode: str) -> Case:
    return Case(AliasedOutputs(), (torch.randn(2, 3), torch.randn(1)), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_tied_weights(mode: str) -> Case:
    return Case(TiedWeights(), (torch.tensor([[1, 7, 3]]),), strict=mode == "strict")


@case(variants=["strict", "nonstrict"])
def feature_several_methods(mode: str) -> Case:
    further = [
        Call((torch.randn(2, 8),), method="encode"),
        Call((torch.randn(5, 3),), method="decode"),
        (torch.randn(2, 8),),
    ]
    return Case(Autoencoder(), (torch.randn(2, 8),), strict=mode == "strict", then=further)
