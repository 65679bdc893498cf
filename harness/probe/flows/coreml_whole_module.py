from typing import Any

import torch

from harness import Case
from harness.probe import compat, sizes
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
            dynamic_shapes=sizes.for_variadic(
                case.dynamic_shapes, case.model.forward, case.calls[0]
            ),
            strict=case.strict,
        )
        return to_edge(again, constant_methods=self.constant_methods(case), compile_config=config)
