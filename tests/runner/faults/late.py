import torch
from misdeeds import MISDEEDS

from harness import Case, case


class Misbehaving(torch.nn.Module):
    def __init__(self, misdeed, in_export):
        super().__init__()
        self.misdeed, self.in_export = misdeed, in_export

    def forward(self, x):
        if self.misdeed and torch.compiler.is_compiling() == self.in_export:
            MISDEEDS[self.misdeed]()
        return x + 1


OPTIONS = {"flows": ["portable"], "env": ["STRAY_SECONDS", "PASSED_TOKEN"]}


@case(variants=[name for name in MISDEEDS if name != "hang"], **OPTIONS)
@case(variants=["hang"], timeout=5, **OPTIONS)
def in_export(misdeed):
    return Case(Misbehaving(misdeed, True), (torch.ones(2),))


@case(variants=["segfault", "stdin"], **OPTIONS)
def in_eager(misdeed):
    return Case(Misbehaving(misdeed, False), (torch.ones(2),))


@case(**OPTIONS)
def vandal():
    torch.add = torch.Tensor.__add__ = None
    raise RuntimeError("broke torch\x1b]0;title\x07\x1b[2J")


@case(variants=["a", "z"], **OPTIONS)
def well_behaved(_):
    return Case(Misbehaving(None, False), (torch.ones(2),))
