"""The core cases on one stack."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import NEWEST, ROOT, WORKERS, Command, Row, harness, two_at_a_time
from harness.project import Project
from harness.redaction import stack_environment
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.listing import Listing
from harness.runner.collect.selection import Selection
from harness.stacks import Stacks


def cells_of(*paths: Path, flows: tuple[str, ...] = ()) -> list[CellPlan]:
    catalog = Catalog(Project.find(ROOT), Selection(paths, flows))
    return catalog.cells(lambda file: Listing(file.declarations))


def plain_script(python: Path, cell: CellPlan) -> Command:
    assert cell.flow.ref is not None
    script = Path(__file__).with_name("one_cell.py")
    return [python, "-P", script, cell.file.path, cell.case, *cell.flow.ref]


def plain_environment(python: Path) -> dict[str, str]:
    return stack_environment(python) | {"PYTHONPATH": str(ROOT)}


def rows(scratch: Path) -> Iterator[Row]:
    stacks, folder = Stacks(Project.find(ROOT)), ROOT / "cases" / "core"
    with stacks.use(stacks.resolve(NEWEST)[0]) as stack:
        ours = harness("run", folder, "--stack", NEWEST, "-n", str(WORKERS), "--json", cwd=scratch)
        outcomes = json.loads(ours.output)["outcomes"]
        ran = {(o["case"], o["flow"]) for o in outcomes if o["status"] != "skipped"}
        commands = [plain_script(stack.python, c) for c in cells_of(folder) if c.name in ran]
        theirs = two_at_a_time(commands, scratch, plain_environment(stack.python))
    yield Row(f"The core cases on {NEWEST}, {len(ran)} cells", ours.seconds, "2x", theirs)
