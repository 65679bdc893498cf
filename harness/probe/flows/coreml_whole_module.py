import inspect
from typing import Any

import torch

from harness import Case
from harness.probe import compat
from harness.probe.failures import CaseError
from harness.probe.flows.coreml import CoreML
from harness.probe.trial import Programs


class CoreMLWholeModule(CoreML):
    """No partitioner: the whole program becomes one lowered module, which is exported again."""

    name = "coreml-whole-module"

    def lower(self, programs: Programs, case: Case) -> Any:
        from executorch.exir import to_edge
        from executorch.exir.backend.backend_api import to_backend

        if list(programs) != ["forward"]:
            raise CaseError(f"{self.name} takes only `forward`")
        config = self.edge_config(case)
        edge = to_edge(programs, compile_config=config).exported_program()
        lowered: torch.nn.Module = to_backend("CoreMLBackend", edge, self.compile_specs(case))
        again = compat.export(
            lowered,
            case.args,
            dict(case.kwargs),
            dynamic_shapes=_shapes_for_lowered(case),
            strict=case.strict,
        )
        return to_edge(again, compile_config=config)


def _shapes_for_lowered(case: Case) -> dict[str, Any] | None:
    """The case's dynamic shapes, regrouped for a `forward(*args, **kwargs)`."""
    shapes = case.dynamic_shapes
    if not isinstance(shapes, (dict, list, tuple)):
        return shapes  # type: ignore[no-any-return]
    positional = list(inspect.signature(case.model.forward).parameters)[: len(case.args)]
    if not isinstance(shapes, dict):
        shapes = dict(zip([*positional, *case.kwargs], shapes, strict=False))
    grouped = {
        "args": tuple(shapes.get(name) for name in positional),
        "kwargs": {name: shapes.get(name) for name in case.kwargs},
    }
    return {name: group for name, group in grouped.items() if group}
