from typing import Any

from harness import Case
from harness.probe.flows.xnnpack import Xnnpack
from harness.probe.trial import Programs


class XnnpackToBackend(Xnnpack):
    """The older two-step recipe, in which the partitioner sees only decomposed operators."""

    name = "xnnpack-to-backend"

    def lower(self, programs: Programs, case: Case) -> Any:
        from executorch.exir import to_edge

        edge = to_edge(
            programs,
            constant_methods=self.constant_methods(case),
            compile_config=self.edge_config(case),
        )
        for partitioner in self.partitioners(case):
            edge = edge.to_backend(partitioner)
        return edge
