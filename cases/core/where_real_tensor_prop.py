"""A data-dependent size, exported while real tensors are propagated beside the fake ones."""

import torch
import torch._functorch.config

from harness import Case, case


class SizedByWhere(torch.nn.Module):
    def forward(self, x):
        rows = torch.where(x <= 0.5)[0]
        return torch.ones(rows.size(0)) + rows


class BranchOnSize(SizedByWhere):
    def forward(self, x):
        sized = super().forward(x)
        if sized.numel() < 200:
            return sized + 1
        return sized * 2


def propagate_real_tensors():
    return torch._functorch.config.patch(fake_tensor_propagate_real_tensors=True)


@case(flows=["portable"], tags=["core"], issue="pytorch/pytorch#135618")
@case(variants=["no-branch"], tags=["core"], issue="pytorch/pytorch#135618")
def where_real_tensor_prop(variant: str = "") -> Case:
    example, further = (torch.rand(64, 32),), [(torch.rand(64, 32),)]
    if variant == "no-branch":
        # Only a branch needs real tensors, and propagating them stops this model at export too.
        return Case(SizedByWhere(), example, then=further)
    return Case(BranchOnSize(), example, then=further, export_context=propagate_real_tensors)
