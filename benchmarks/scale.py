"""The host's own speed, on 5,000 cells and on a synthetic year of history."""

import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.measure import NEWEST, ROOT, Row, Timed, harness, timed
from harness.history import History
from harness.project import Project
from harness.runner.engine import Engine
from harness.runner.selection import Selection
from harness.runner.tasks import Report

_CELLS = 5000
_CASES_PER_FILE = 25
_NIGHTS = 365
_CASE = """
@case(flows=["portable", "xnnpack"])
def linear_{0}():
    return Case(torch.nn.Linear({0} + 1, 4), (torch.randn(2, {0} + 1),))
"""


def rows(scratch: Path) -> Iterator[Row]:
    yield Row("`harness --help`", _best("--help", cwd=scratch).seconds, "under 0.3 s")
    yield from _nothing_new(scratch)
    yield from _a_year(scratch)


def _best(*arguments: str | Path, cwd: Path) -> Timed:
    return min((harness(*arguments, cwd=cwd) for _ in range(3)), key=lambda run: run.seconds)


def _with_memory(run: Timed) -> str:
    return f"{run.seconds:.3g} s, {run.megabytes:.0f} MB"


def _nothing_new(scratch: Path) -> Iterator[Row]:
    (scratch / "cases").mkdir()
    for first in range(0, _CELLS // 2, _CASES_PER_FILE):
        cases = "".join(_CASE.format(first + i) for i in range(_CASES_PER_FILE))
        header = "import torch\nfrom harness import Case, case\n"
        (scratch / "cases" / f"linear_{first}.py").write_text(header + cases)
    project = Project.find(scratch)
    with History.open(project.database) as history:
        engine = Engine(project, history, Selection())
        batch = engine.batch(engine.stacks.resolve(NEWEST)[0])
        with closing(batch.site):
            batch.plan()
            # Made up, since running them would take an hour and change nothing here.
            for planned in batch.pending:
                facts = {"pte_size": 1000, "inputs_digest": uuid.uuid4().hex[:16]}
                batch.record(planned, Report(stage="compare", value="passed", facts=facts))
    run = _best("run", "--stack", NEWEST, "--json", cwd=scratch)
    assert sum(outcome["cached"] for outcome in json.loads(run.output)["outcomes"]) == _CELLS
    yield Row(f"A run with nothing new, {_CELLS:,} cells", _with_memory(run), "under 3 s, 300 MB")


def _a_year(scratch: Path) -> Iterator[Row]:
    database = scratch / "year.db"
    # In a process of its own, since a child's peak memory starts from its parent's.
    size = (f"--stacks={_NIGHTS}", f"--cells={_CELLS}")
    timed([sys.executable, "-m", "benchmarks.synthetic", database, *size], ROOT, codes=[0])
    with History.open(database) as history:
        *_, before, last = history.stacks()
        case = history.cells()[0][0]
    on_year = ("--db", database)
    yield Row("`show` on a year", _best("show", case, *on_year, cwd=scratch).seconds, "under 1 s")
    diff = _best("diff", before.name, last.name, *on_year, cwd=scratch)
    yield Row("`diff` on a year", diff.seconds, "under 1 s")
    report = harness("report", "--out", "site", *on_year, cwd=scratch)
    site = sum(file.stat().st_size for file in (scratch / "site").rglob("*")) / 1e6
    result = f"{_with_memory(report)}, a site of {site:.0f} MB"
    yield Row("`report` on a year", result, "under 30 s, 1 GB, 200 MB")
    export = harness("export", "year.jsonl", *on_year, cwd=scratch)
    yield Row("`export` of a year", _with_memory(export), "")
    imported = harness("import", "year.jsonl", "--db", "copy.db", cwd=scratch)
    yield Row("`import` of a year", _with_memory(imported), "under 2 minutes, 300 MB")
