"""A small Llama: grouped-query attention, RoPE, RMSNorm, SwiGLU and a static KV cache."""

import torch
from torch import nn
from torch.nn import functional

VOCABULARY = 64
CONTEXT = 16
WIDTH = 32
HEADS = 4
KV_HEADS = 2
HEAD_WIDTH = WIDTH // HEADS


class RMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(WIDTH) + 0.5)

    def forward(self, x):
        wide = x.float()
        normalized = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        return normalized.type_as(x) * self.weight


class NarrowCache(nn.Module):
    """Keys or values as (batch, head, position, feature), written through a narrowed view."""

    position_axis = 2

    def __init__(self):
        super().__init__()
        self.register_buffer("entries", torch.zeros(1, KV_HEADS, CONTEXT, HEAD_WIDTH))

    def forward(self, new, position):
        start, count = position[0].item(), new.size(2)
        torch._check(start >= 0)
        torch._check(start < CONTEXT)
        torch._check(start + count <= CONTEXT)
        self.entries.narrow(self.position_axis, start, count).copy_(new)
        return self.entries


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


class Attention(nn.Module):
    def __init__(self, cache, linear):
        super().__init__()
        self.query = linear(WIDTH, WIDTH, bias=False)
        self.key = linear(WIDTH, KV_HEADS * HEAD_WIDTH, bias=False)
        self.value = linear(WIDTH, KV_HEADS * HEAD_WIDTH, bias=False)
        self.output = linear(WIDTH, WIDTH, bias=False)
        self.keys, self.values = cache(), cache()

    def forward(self, x, position, cos, sin, visible):
        query, key, value = (
            project(x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        keys = self.keys(rotate(key, cos, sin), position)
        values = self.values(value, position)
        mixed = functional.scaled_dot_product_attention(
            rotate(query, cos, sin),
            keys.repeat_interleave(HEADS // KV_HEADS, dim=1),
            values.repeat_interleave(HEADS // KV_HEADS, dim=1),
            attn_mask=visible,
        )
        return self.output(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, cache, linear):
        super().__init__()
        self.attention_norm, self.feed_forward_norm = RMSNorm(), RMSNorm()
        self.attention = Attention(cache, linear)
        self.gate = linear(WIDTH, 2 * WIDTH, bias=False)
        self.up = linear(WIDTH, 2 * WIDTH, bias=False)
        self.down = linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x, position, cos, sin, visible):
        x = x + self.attention(self.attention_norm(x), position, cos, sin, visible)
        normalized = self.feed_forward_norm(x)
        return x + self.down(functional.silu(self.gate(normalized)) * self.up(normalized))


class Llama(nn.Module):
    def __init__(self, layers=1, cache=NarrowCache, linear=nn.Linear):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block(cache, linear) for _ in range(layers))
        self.norm = RMSNorm()
        self.head = linear(WIDTH, VOCABULARY, bias=False)
        frequencies = 10_000 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = torch.outer(torch.arange(CONTEXT), frequencies).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, tokens, position):
        """The logits of `tokens`, the first of which is at `position`."""
        positions = position + torch.arange(tokens.size(1), device=tokens.device)
        cos, sin = self.cos[positions], self.sin[positions]
        visible = torch.arange(CONTEXT, device=tokens.device) <= positions[:, None]
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, position, cos, sin, visible)
        return self.head(self.norm(x))


def generation(prompt=5, steps=3):
    """The (tokens, position) of a prefill and of each decode step after it."""
    spans = [(0, prompt), *((prompt + step, 1) for step in range(steps))]
    return [
        (torch.randint(VOCABULARY, (1, count)), torch.tensor([start])) for start, count in spans
    ]
