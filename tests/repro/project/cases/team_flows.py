"""A team's flows. Some have a fault of their own, so that they fail on any stack."""

import os
import time

from harness.probe.flows import Flow
from harness.probe.flows.xnnpack import Xnnpack


def has(programs, name):
    return any(name in str(node.target) for node in programs["forward"].graph.nodes)


class Aborts(Xnnpack):
    """Dies of a sine and a cosine together, and hangs on a sine alone."""

    name = "aborts"
    first = "aten.sin"

    def lower(self, programs, case):
        if has(programs, self.first):
            if has(programs, "aten.cos"):
                os.abort()
            time.sleep(1000)
        return super().lower(programs, case)


class Opaque(Flow):
    name = "opaque"

    def make(self, programs, case, folder):
        return super().make(programs, case, folder)

    def passes(self, case):
        raise RuntimeError("always")


class OnlyInHarness(Flow):
    name = "only-in-harness"

    def passes(self, case):
        if type(case).__name__ == "Case":
            raise RuntimeError("a script has no Case")
        return []


class Remembers(Xnnpack):
    """Its hooks share state."""

    name = "remembers"

    def __init__(self):
        super().__init__()
        self.lowered = []

    def lower(self, programs, case):
        self.lowered.append(super().lower(programs, case))
        return self.lowered[-1]

    def serialize(self, edge, case):
        return self.lowered.pop().to_executorch()
