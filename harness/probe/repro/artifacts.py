"""The graphs and the delegation table, as text."""

from __future__ import annotations

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness.probe import graphs
from harness.probe.trial import Programs

# Operator -> why nodes of it were left out.
Reasons = dict[str, set[str]]

_PARTITIONER = re.compile(r"executorch\.backends\..*partition")
_NAMED_OPERATOR = re.compile(r"(?:aten[.:]+)?(\w+)\.(?:default|Tensor|Scalar|vec|dim|int)\w*")


def write_graphs(file: Path, programs: Programs) -> None:
    parts = []
    for method, program in programs.items():
        parts.append(f"# {method}\n{program}")
        for name, module in program.graph_module.named_modules():
            if hasattr(module, "backend_id"):
                parts.append(f"# {method}: {name} ({module.backend_id})\n{module.original_module}")
    file.write_text("\n".join(parts), encoding="utf-8")


def write_delegation(file: Path, programs: Programs, reasons: Reasons) -> None:
    counts = graphs.delegation(programs)
    delegated, undelegated = counts["delegated"], counts["undelegated"]
    lines = [
        f"Partitions: {counts['partitions']}\n",
        "| operator | delegated | not delegated | the partitioner's reasons |",
        "|---|--:|--:|---|",
    ]
    for name in sorted(delegated | undelegated):
        given = "; ".join(sorted(reasons[name])) or "none given"
        why = " ".join(given.split()).replace("|", "\\|") if undelegated[name] else ""
        lines.append(f"| `{name}` | {delegated[name]} | {undelegated[name]} | {why} |")
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


@contextlib.contextmanager
def partitioners_reasons() -> Iterator[Reasons]:
    """Partitioners give their reasons only to their logs."""
    listener, backends = _Listener(), logging.getLogger("executorch.backends")
    level = backends.level
    backends.setLevel(logging.DEBUG)
    backends.addHandler(listener)
    try:
        yield listener.reasons
    finally:
        backends.removeHandler(listener)
        backends.setLevel(level)


class _Listener(logging.Handler):
    """Collects the reasons from the log."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: Reasons = defaultdict(set)

    def emit(self, record: logging.LogRecord) -> None:
        # executorch's WhyNoPartition logs itself; CoreML's partitioner logs sentences.
        if node := getattr(record.msg, "node", None):
            if name := graphs.operator_name(node.target):
                self.reasons[name].add(str(getattr(record.msg, "reason", "")))
        elif _PARTITIONER.match(record.name):
            for short in _NAMED_OPERATOR.findall(record.getMessage())[:1]:
                self.reasons[f"aten.{short}"].add(record.getMessage())
