# /// script
# [tool.harness]
# self-contained = true
# ///
"""One-token generation under `fullgraph=True`, through a function that reads the environment."""

import os

import torch
from llama_model import Llama, NarrowCache, generation

from harness import Case, case


class CopyToModelParallelRegion(torch.autograd.Function):
    """The entry to a tensor-parallel layer. With one process it has nothing to exchange."""

    @staticmethod
    def forward(ctx, x):
        return x / int(os.environ.get("MODEL_PARALLEL_SIZE", "1"))

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class ParallelLinear(torch.nn.Linear):
    def forward(self, x):
        return super().forward(CopyToModelParallelRegion.apply(x))


class IndexedCache(NarrowCache):
    """Keeps the position on the device, as XLA needs."""

    def forward(self, new, position):
        return self.entries.index_copy_(self.position_axis, position, new)


class DecodeStep(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.llama = Llama(cache=IndexedCache, linear=ParallelLinear)

    def forward(self, token, position):
        logits = self.llama(token, position)[:, -1]
        return logits.argmax(dim=-1), logits


@case(flows=["compile", "xla"], tags=["core"], issue="pytorch-tpu/llama#48")
def llama_decode_step() -> Case:
    first, *steps = generation(prompt=1)
    return Case(DecodeStep(), first, then=steps)
