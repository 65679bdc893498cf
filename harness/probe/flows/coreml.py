import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.comparison import Judge
from harness.probe.failures import CaseError
from harness.probe.flows import Flow
from harness.probe.flows.executorch_flow import Pte
from harness.probe.trial import Programs, Trial


class CoreML(Flow):
    """The default CoreML partitioner, in float16 unless the case's options say otherwise."""

    name = "coreml"
    runs_on = "macos"
    # None leaves it to executorch.
    default_target: str | None = None
    option_names = ("coreml_target", "coreml_precision", "coreml_compute_units")
    remedies: Mapping[str, str] = {
        r"minimum.deployment.target": "Raise the case's `coreml_target` option.",
        r"Unsupported fx node|convert function for op": (
            "coremltools lacks the operator. Keep it off with skip_ops_for_coreml_delegation."
        ),
    }

    def missing(self) -> str | None:
        """Only what is absent by design: a backend that is there but broken has to fail."""
        if importlib.util.find_spec("coremltools") is None:
            return "this stack has no coremltools"
        first = (0, 6) if sys.platform == "darwin" else (0, 7)
        if compat.executorch_before(*first):
            return f"CoreML lowers on this platform from executorch {first[0]}.{first[1]}"
        return None

    def cannot_run(self) -> str | None:
        return None if sys.platform == "darwin" else "CoreML runs only on macOS"

    def precision(self, case: Case) -> str:
        return str(case.options.get("coreml_precision", "float16")).lower()

    def compile_specs(self, case: Case) -> list[Any]:
        import coremltools
        from executorch.backends.apple.coreml.compiler import CoreMLBackend

        chosen = {"compute_precision": _member(coremltools.precision, self.precision(case))}
        if case.options.get("coreml_target", self.default_target):
            target = _member(
                coremltools.target, case.options.get("coreml_target", self.default_target)
            )
            chosen["minimum_deployment_target"] = target
        units = case.options.get("coreml_compute_units") or _usable_compute_units()
        chosen["compute_unit"] = _member(coremltools.ComputeUnit, units)
        return list(CoreMLBackend.generate_compile_specs(**chosen))

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        return [CoreMLPartitioner(compile_specs=self.compile_specs(case))]

    def compare(self, trial: Trial, programs: Programs, made: Pte, folder: Path) -> Judge:
        # The delegate's cache is in the user's Library, and a second worker waits only 100 ms for
        # its lock. Foundation looks for the Library under this variable.
        os.environ["CFFIXED_USER_HOME"] = str(folder)
        return super().compare(trial, programs, made, folder)


def _usable_compute_units() -> str:
    """A virtual Mac, as GitHub's are, has no Neural Engine and only an emulated GPU."""
    if sys.platform != "darwin":
        return "all"
    query = ["/usr/sbin/sysctl", "-n", "kern.hv_vmm_present"]
    is_virtual = subprocess.run(query, capture_output=True, check=False).stdout.strip() == b"1"
    return "cpu_only" if is_virtual else "all"


def _member(enumeration: Any, name: str) -> Any:
    members = {key.lower(): member for key, member in enumeration.__members__.items()}
    if str(name).lower() not in members:
        raise CaseError(f"coremltools has no {name!r}; it has {', '.join(enumeration.__members__)}")
    return members[str(name).lower()]
