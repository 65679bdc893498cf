"""The first call is wrong, and the second stops the runtime."""

import torch

from harness import Case, case


class Pick(torch.nn.Module):
    def forward(self, x, index):
        return x.index_select(0, index.clamp(max=2))


def without_the_limit(node):
    if node.target is torch.ops.aten.clamp.default:
        node.args = (node.args[0], None, 99)


@case(flows=["upstream"])
def wrong_and_then_out_of_range():
    x, options = torch.randn(4), {"bugs": {"1.6.0": [without_the_limit]}}
    return Case(Pick(), (x, torch.tensor([3])), then=[(x, torch.tensor([9]))], options=options)
