import os
from typing import Any

from harness.probe.flows.compiled import Compiled


class Xla(Compiled):
    name = "xla"
    requires = ("torch_xla=={torch}.*",)
    backend = "openxla"

    def device(self) -> Any:
        os.environ["PJRT_DEVICE"] = "CPU"
        import torch_xla

        return torch_xla.device()
