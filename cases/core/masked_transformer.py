"""A trajectory-predicting encoder-decoder whose inputs and masks share one dynamic batch."""

import math

import torch
from torch import nn

from harness import Case, case

WIDTH = 16
HEADS = 2
OBSERVED = 7
PREDICTED = 12


class Embedding(nn.Module):
    """A projection plus the sinusoidal positional encoding."""

    def __init__(self, features):
        super().__init__()
        self.projection = nn.Linear(features, WIDTH)
        frequencies = 10_000 ** -(torch.arange(0, WIDTH, 2) / WIDTH)
        angles = torch.outer(torch.arange(PREDICTED), frequencies)
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))

    def scale(self, x):
        return math.sqrt(WIDTH)

    def encoding(self, x):
        return self.table[: x.size(1)]

    def forward(self, x):
        return self.projection(x) * self.scale(x) + self.encoding(x)


class DynamicSqrtEmbedding(Embedding):
    def scale(self, x):
        return math.sqrt(x.size(0))


class VariableEmbedding(Embedding):
    def encoding(self, x):
        return torch.autograd.Variable(self.table[: x.size(1)], requires_grad=False)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x, memory, mask):
        query, key, value = (
            projected.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projected in (self.query(x), self.key(memory), self.value(memory))
        )
        scores = query @ key.transpose(-2, -1) / math.sqrt(WIDTH // HEADS)
        weights = scores.masked_fill(mask.unsqueeze(1) == 0, -1e9).softmax(dim=-1)
        return self.norm(x + self.output((weights @ value).transpose(1, 2).flatten(2)))


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x):
        return self.norm(x + self.down(self.up(x).relu()))


class Transformer(nn.Module):
    def __init__(self, embedding):
        super().__init__()
        self.source_embedding, self.target_embedding = embedding(2), embedding(3)
        self.encoder_attention, self.encoder_feed_forward = Attention(), FeedForward()
        self.self_attention, self.cross_attention = Attention(), Attention()
        self.decoder_feed_forward = FeedForward()
        self.generator = nn.Linear(WIDTH, 3)

    def forward(self, source, target, source_mask, target_mask):
        memory = self.source_embedding(source)
        memory = self.encoder_feed_forward(self.encoder_attention(memory, memory, source_mask))
        x = self.target_embedding(target)
        x = self.cross_attention(self.self_attention(x, x, target_mask), memory, source_mask)
        return self.generator(self.decoder_feed_forward(x))


def inputs(batch):
    lengths = torch.randint(1, OBSERVED + 1, (batch, 1, 1))
    return (
        torch.randn(batch, OBSERVED, 2),
        torch.randn(batch, PREDICTED, 3),
        (torch.arange(OBSERVED) < lengths).float(),
        torch.ones(batch, PREDICTED, PREDICTED).tril(),
    )


# The embedding, and whether export is strict.
VARIANTS = {
    "": (Embedding, False),
    "static-masks": (Embedding, False),
    "dynamic-sqrt": (DynamicSqrtEmbedding, True),
    "variable-strict": (VariableEmbedding, True),
    "variable-nonstrict": (VariableEmbedding, False),
}


@case(tags=["core"], issue="pytorch/executorch#1379")
@case(
    variants=["static-masks", "dynamic-sqrt", "variable-strict", "variable-nonstrict"],
    flows=["portable"],
    tags=["core"],
    issue="pytorch/executorch#1379",
)
def masked_transformer(variant: str = "") -> Case:
    embedding, strict = VARIANTS[variant]
    batch = {0: torch.export.Dim("batch", min=1, max=64)}
    mask_batch = None if variant == "static-masks" else batch
    return Case(
        Transformer(embedding),
        inputs(27),
        dynamic_shapes=(batch, batch, mask_batch, mask_batch),
        strict=strict,
        then=[inputs(5), inputs(40)],
    )
