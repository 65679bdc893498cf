"""`harness explore`."""

import math
import secrets
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli import options
from harness.cli.text import show, show_json
from harness.errors import ExitStatus, IncompleteError, UsageError
from harness.explore.exploration import Exploration
from harness.explore.findings import ExplorationReport
from harness.explore.running import program_runner
from harness.project import Project
from harness.runner.collect.flows import PTE, SCRIPT
from harness.stacks import Stacks
from harness.text import counted


def command(
    stack: Annotated[str | None, Option(metavar="S", help="Default: the newest release.")] = None,
    python: options.Python = None,
    minutes: options.Minutes = 10,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="Default: a random one.")] = None,
    flow: Annotated[
        list[str] | None,
        Option(metavar="F", help="Repeatable. Default: portable, XNNPACK or its int8, by program."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="S", help="Report only what this stack gets right.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: a new folder in results/explore/.")
    ] = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    json: options.Json = False,
) -> None:
    """Look for new bugs with generated programs, and write a verified script for each.

    Exit status: 0 nothing new was found; 1 something was; 2 bad usage; 3 the work is incomplete
    or no program ran.
    """
    if stack and python:
        raise UsageError("give --stack or --python, not both")
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is not an empty folder; choose another with --out")
    if math.isnan(minutes):
        raise UsageError("--minutes takes a number")
    project = Project.find()
    stacks = Stacks(project)
    pin = stacks.existing(python) if python else stacks.one(stack or "release", "--stack")
    before = stacks.one(baseline, "--baseline") if baseline else None
    if before == pin:
        raise UsageError(f"{pin.name} cannot be its own baseline")
    seed = secrets.randbelow(10**6) if seed is None else seed
    out = out or project.results / "explore" / f"{datetime.now():%Y%m%d-%H%M%S}-seed-{seed}"
    flows = list(dict.fromkeys(flow or ()))
    if unfit := {SCRIPT.name, PTE.name}.intersection(flows):
        raise UsageError(f"the flow {unfit.pop()} lowers no model, so it cannot be explored")
    with program_runner(project, pin, before, flows, workers, timeout) as runner:
        explored = Exploration(runner, seed, out.resolve(), tell).run(60 * minutes)
    show(describe(explored), err=json)
    if json:
        show_json(explored)
    if explored.findings or explored.unverified:
        raise typer.Exit(ExitStatus.FAILURES)
    if not (explored.compared or "lowered" in explored.cells):
        raise IncompleteError("no program got as far as being compared, so nothing is known")


def tell(text: str) -> None:
    show([text], err=True)


def describe(explored: ExplorationReport) -> list[str]:
    lines = []
    for found in [*explored.findings, *explored.unverified]:
        lines += ["", f"{found.fingerprint}  {found.harm} on {found.flow}: {found.message}"]
        lines += [f"    {line}" for line in found.code]
        lines += [f"  case:   {found.case_file}", f"  script: {found.script or 'NOT verified'}"]
    cells = ", ".join(f"{count:,} {what}" for what, count in explored.cells.items())
    return [
        *lines,
        "",
        f"{explored.stack}, seed {explored.seed}: {counted(explored.programs, 'program')}.",
        f"Cells: {cells}; {explored.compared:,} were compared.",
        f"{counted(len(explored.findings), 'finding')}, {len(explored.unverified)} unverified.",
    ]
