import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.comparison import Judge
from harness.probe.flows import Flow
from harness.probe.flows.executorch_flow import Pte
from harness.probe.trial import Programs, Trial


class Openvino(Flow):
    """The OpenVINO partitioner, for the processor and in float32."""

    name = "openvino"
    requires = (
        "executorch[openvino]",
        # Without the floors, a resolver goes back by years to keep the stack's NumPy.
        "openvino>=2025.1",
        # The backend imports it even for a float model.
        "nncf>=2.16",
        # These releases hold OpenVINO at 2025, beside which a later NNCF does not import.
        "nncf<3.2 if executorch>=1.3,<1.6",
    )
    needs = ("executorch>=0.7",)
    runs_alone = False

    def environment(self) -> Mapping[str, str]:
        return {
            # For a reproducer, which runs without the harness: these turn telemetry off.
            "TF_BUILD": "1",
            "NNCF_CI": "1",
            # Where the processor has bfloat16, OpenVINO computes in it unasked. Before executorch
            # 1.6 no option reaches that choice, so the instructions are hidden from it.
            "ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI",
        }

    def cannot_run(self) -> str | None:
        is_promised = sys.platform == "linux" and not compat.executorch_before(1, 3)
        if not is_promised and compat.why_no_backend({"OpenvinoBackend"}):
            return "the runtime has OpenVINO on Linux, from executorch 1.3"
        return None

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.openvino.partitioner import OpenvinoPartitioner
        from executorch.exir.backend.backend_details import CompileSpec

        return [OpenvinoPartitioner([CompileSpec("device", b"CPU")])]

    def compare(self, trial: Trial, programs: Programs, made: Pte, folder: Path) -> Judge:
        # The runtime looks for this itself, but on its import, which may precede the package.
        libraries = Path(str(importlib.import_module("openvino").__file__)).with_name("libs")
        for library in libraries.glob("libopenvino_c.so*"):
            os.environ.setdefault("OPENVINO_LIB_PATH", str(library))
        return super().compare(trial, programs, made, folder)

    def warm_up(self) -> None:
        """OpenVINO starts threads when it compiles, so the toy model is not given to it."""
        importlib.import_module("executorch.backends.openvino.partitioner")
        Flow().warm_up()
