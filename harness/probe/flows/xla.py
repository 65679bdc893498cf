from collections.abc import Mapping
from typing import Any

from harness import Case
from harness.probe.flows.compiled import Compiled

_REPRO = """\
import torch_xla

compiled = torch.compile(model.to(torch_xla.device()), fullgraph=True, backend="openxla")

def run(*args, **kwargs):
    args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to(torch_xla.device()), (args, kwargs))
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, compiled(*args, **kwargs))
"""


class Xla(Compiled):
    """`torch.compile` on the `openxla` backend, on the processor."""

    name = "xla"
    requires = ("torch_xla=={torch}.*",)
    owner = "torch-xla"
    backend = "openxla"

    def environment(self) -> Mapping[str, str]:
        return {"PJRT_DEVICE": "CPU"}

    def device(self) -> Any:
        import torch_xla

        return torch_xla.device()

    def repro_text(self, case: Case) -> Mapping[str, str]:
        return {"compile": _REPRO}

    def warm_up(self) -> None:
        """XLA starts threads with its device."""
