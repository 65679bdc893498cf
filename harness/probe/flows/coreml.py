import sys
from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.failures import CaseError
from harness.probe.flows import Flow


class CoreML(Flow):
    """Reads the options `coreml_target`, such as "iOS18", and `coreml_precision`."""

    name = "coreml"

    def missing(self) -> str | None:
        return compat.coreml_missing()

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
