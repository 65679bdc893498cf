"""`harness repro`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from harness.analysis import explain
from harness.cli import options
from harness.cli.text import show, show_json
from harness.errors import ExitStatus
from harness.history import History
from harness.project import Project
from harness.repro import folder
from harness.repro.reproduce import Reproduction
from harness.repro.target import Request, failing_cell
from harness.text import abridged

_MOST_FILES = 20


def command(
    case: Annotated[str, Argument(metavar="CASE", help="A case's name, a script or a .pt2 file.")],
    paths: options.Paths = None,
    flow: Annotated[
        str | None, Option(metavar="F", help="Default: the one flow that fails.")
    ] = None,
    stack: Annotated[
        str | None, Option(metavar="S", help="Default: the newest with a stored failure.")
    ] = None,
    python: options.Python = None,
    shrink: Annotated[
        bool, Option("--shrink", help="Cut the graph down to the operators and sizes that fail.")
    ] = False,
    budget: Annotated[
        float, Option(metavar="SECONDS", min=0.001, help="Time allowed for shrinking.")
    ] = 200,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: a folder in results/repro/.")
    ] = None,
    timeout: options.Timeout = None,
    db: options.Database = None,
    json: options.Json = False,
) -> None:
    """Write a verified standalone script and issue text for a failure.

    Exit status: 0 the script shows the same failure; 1 it does not; 2 bad usage, nothing fails,
    or no script can be written; 3 the work is incomplete.
    """
    project = Project.find()
    if out:
        folder.earlier_files(out)
    request = Request(case, tuple(paths or ()), flow, stack, python, timeout)
    with (
        History.open(db or project.database) as history,
        failing_cell(project, history, request) as failing,
    ):
        outcome, pin = failing.outcome, failing.pin
        _tell(f"{outcome.case} on {outcome.flow}, {pin.name}: {explain(outcome).cause}")
        out = out or project.results / "repro" / folder.default_name(outcome)
        reproduction = Reproduction(project, history, failing, _tell)
        summary = reproduction.write(out, budget if shrink else None)
    show(_describe(summary, out), err=json)
    if json:
        show_json(msgspec.to_builtins(summary) | {"folder": str(out)})
    raise typer.Exit(ExitStatus.OK if summary.verified else ExitStatus.FAILURES)


def _tell(text: str) -> None:
    show([text], err=True)


def _describe(summary: folder.ReproSummary, out: Path) -> list[str]:
    lines = [""]
    if summary.operators is not None:
        names = ", ".join(dict.fromkeys(summary.operators))
        lines.append(
            f"Shrunk from {summary.operators_before} operators to {len(summary.operators)}: {names}"
        )
    if summary.first_diverging:
        lines.append(f"The first operator that diverges is {summary.first_diverging}.")
    if summary.verified:
        lines.append(f"Verified: the script shows the same failure ({summary.script_fingerprint}).")
    else:
        lines.append(
            f"NOT verified: it does not fail as the original does ({summary.fingerprint})."
        )
    lines.append(f"Script: {out / 'repro.py'}")
    lines.append(f"Issue:  {out / 'issue.md'}, for {summary.repository or summary.owner}")
    lines.append(f"Title:  {summary.title}")
    if summary.private:
        lines.append("\nThe folder holds your own source or data. Check these before you share it:")
        lines += [f"  {line}" for line in abridged(summary.private, _MOST_FILES, _private_file)]
    return lines


def _private_file(name: str) -> str:
    if name == "repro.py":
        return f"{name} (the case's code, which issue.md quotes)"
    return f"{name} (the whole package, with all its source)" if name.endswith(".whl") else name
