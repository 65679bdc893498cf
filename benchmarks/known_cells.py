"""`python -m benchmarks.known_cells FOLDER CELLS` makes a project whose cells are all known."""

import sys
import uuid
from pathlib import Path

from benchmarks.measure import NEWEST
from harness.history import History
from harness.project import Project
from harness.runner.client.messages import Transcript
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.runner.execution.batch import Order

_CASES_PER_FILE = 25
_HEADER = "import torch\nfrom harness import Case, case\n"
_CASE = """
@case(flows=["portable", "xnnpack"])
def linear_{0}():
    return Case(torch.nn.Linear({0} + 1, 4), (torch.randn(2, {0} + 1),))
"""


def _passed() -> Transcript:
    facts = {"pte_size": 1000, "inputs_digest": uuid.uuid4().hex[:16]}
    return Transcript(stage="compare", value="passed", facts=facts)


folder, cells = Path(sys.argv[1]), int(sys.argv[2])
(folder / "cases").mkdir(parents=True)
(folder / "pyproject.toml").touch()
for first in range(0, cells // 2, _CASES_PER_FILE):
    cases = "".join(_CASE.format(first + i) for i in range(_CASES_PER_FILE))
    (folder / "cases" / f"linear_{first}.py").write_text(_HEADER + cases)
project = Project.find(folder)
with History.open(project.database) as history:
    engine = Engine(project, history, Selection())
    with engine.batch(engine.stacks.resolve(NEWEST)[0], Order()) as batch:
        batch.plan()
        # Made up, since running them would take hours and change nothing here.
        batch.record([(cell, _passed()) for cell in batch.pending])
