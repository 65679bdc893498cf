"""`python -m benchmarks.noise`: how often `--measure` flags a program, on a busy machine."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import NEWEST
from harness.analysis import Thresholds
from harness.history import History
from harness.project import Project
from harness.records import Metrics
from harness.runner.client.stopwatch import in_turn, runtime_process
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.runner.measuring import with_figures

_TRIALS = 20
_CASES = """
import torch
from harness import Case, case

@case(flows=["xnnpack"], variants=["10", "12"])
def convolutions(count):
    layers = [torch.nn.Conv2d(32, 32, 3, padding=1) for _ in range(int(count))]
    return Case(torch.nn.Sequential(*layers), (torch.randn(1, 32, 32, 32),))
"""

with ExitStack() as held:
    root = Path(held.enter_context(tempfile.TemporaryDirectory()))
    (root / "cases").mkdir()
    (root / "cases" / "convolutions.py").write_text(_CASES)
    project = Project.find(root)
    engine = Engine(project, held.enter_context(History.open(project.database)), Selection())
    (pin,) = engine.stacks.resolve(NEWEST)
    programs = engine.programs(pin, engine.cells(pin))
    usual, heavier = (programs[f"convolutions[{count}]", "xnnpack"] for count in (10, 12))
    probe = held.enter_context(engine.cold_probe(pin))
    one, other = (held.enter_context(runtime_process(probe)) for _ in range(2))
    # Enough to keep every core busy with something else.
    for _ in range((os.cpu_count() or 1) - int(os.getloadavg()[0])):
        held.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
    for label, program in (("unchanged", usual), ("20% more work", heavier)):
        ratios = []
        for _ in range(_TRIALS):
            after, before = in_turn([(one, program), (other, usual)])
            metrics = with_figures(Metrics(), after, {"before": before})
            ratios.append(metrics.latency_ms / metrics.beside["before"][0])
        flagged = sum(ratio > 1 + Thresholds().latency_percent / 100 for ratio in ratios)
        print(
            f"{label}: flagged {flagged} of {_TRIALS}; ratios {min(ratios):.3f} to "
            f"{max(ratios):.3f}; load average {os.getloadavg()[0]:.1f}"
        )
