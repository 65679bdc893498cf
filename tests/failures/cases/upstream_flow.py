"""Stands for upstream: `options["bugs"]` maps an executorch version to edits of the graph."""

import copy
from importlib.metadata import version

from harness.probe.flows.portable import Portable


class Upstream(Portable):
    name = "upstream"

    def lower(self, programs, case):
        programs = copy.deepcopy(programs)
        for program in programs.values():
            for bug in case.options.get("bugs", {}).get(version("executorch"), ()):
                for node in program.graph.nodes:
                    bug(node)
            program.graph_module.recompile()
        return super().lower(programs, case)
