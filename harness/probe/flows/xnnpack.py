from typing import Any

from harness import Case
from harness.probe.flows import Flow


class Xnnpack(Flow):
    name = "xnnpack"

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]
