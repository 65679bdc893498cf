import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.failures import CaseError
from harness.probe.flows import Flow


class CoreML(Flow):
    """The default CoreML partitioner, in float16 unless the case's options say otherwise."""

    name = "coreml"
    runs_on = "macos"
    option_names = ("coreml_target", "coreml_precision")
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
        if "coreml_target" in case.options:
            target = _member(coremltools.target, case.options["coreml_target"])
            chosen["minimum_deployment_target"] = target
        return list(CoreMLBackend.generate_compile_specs(**chosen))

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        return [CoreMLPartitioner(compile_specs=self.compile_specs(case))]


def _member(enumeration: Any, name: str) -> Any:
    members = {key.lower(): member for key, member in enumeration.__members__.items()}
    if str(name).lower() not in members:
        raise CaseError(f"coremltools has no {name!r}; it has {', '.join(enumeration.__members__)}")
    return members[str(name).lower()]
