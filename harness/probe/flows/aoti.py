import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import Call, Case
from harness.probe import channel, graphs, values
from harness.probe.flows.base import BaseFlow, Callee
from harness.probe.trial import Programs

_COMPILE = """\
package = torch._inductor.aoti_compile_and_package(programs["forward"], package_path="model.pt2")
"""


class Aoti(BaseFlow):
    """AOTInductor: a package of compiled C++ for each method, loaded from its file."""

    name = "aoti"
    needs = ("torch>=2.6",)
    # Inductor names its precompiled headers by a digest from openssl.
    needs_tools = ("g++", "openssl")

    def environment(self) -> Mapping[str, str]:
        # The cores go to workers.
        return {"TORCHINDUCTOR_COMPILE_THREADS": "1"}

    def make(self, programs: Programs, case: Case, folder: Path) -> dict[str, str]:
        from torch._inductor import aoti_compile_and_package

        # Each model leaves megabytes there. The precompiled headers stay, since they lie elsewhere.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
        channel.enter("compile")
        channel.tell(undelegated=graphs.operators_in(programs))
        return {
            name: aoti_compile_and_package(program, package_path=str(folder / f"{name}.pt2"))
            for name, program in programs.items()
        }

    def load(self, made: dict[str, str], case: Case) -> Callee:
        from torch._inductor import aoti_load_package

        methods = {name: aoti_load_package(package) for name, package in made.items()}

        def run(call: Call) -> tuple[Any, list[Any]]:
            return methods[call.method](*call.args, **call.kwargs), values.inputs_of(call)

        return run

    def repro_text(self, case: Case) -> Mapping[str, str]:
        return {"compile": _COMPILE, "load": "run = torch._inductor.aoti_load_package(package)"}

    def warm_up(self) -> None:
        """Compiling would start a thread, so this only finds out the processor's instructions."""
        importlib.import_module("torch._inductor.compile_fx")
        importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
