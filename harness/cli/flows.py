"""`harness flows`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli import options
from harness.cli.text import show, show_json
from harness.errors import ExitStatus
from harness.history import History
from harness.project import Project
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.runner.results import FlowAbility
from harness.runner.sweep import choose_pins
from harness.stacks.sources import parse_sources


def command(
    stack: Annotated[
        list[str] | None, Option(metavar="S", help="Repeatable. Default: the newest release.")
    ] = None,
    python: options.Python = None,
    source: options.SourceOptions = None,
    json: options.Json = False,
) -> None:
    """List each flow, and whether it runs, only lowers or is skipped on a stack and this machine.

    Exit status: 3 if a flow is broken, so that it could not tell.
    """
    project = Project.find().with_sources(parse_sources(source or ()))
    # No cell runs, so the project's own history is left alone.
    with (
        tempfile.TemporaryDirectory() as scratch,
        History.open(Path(scratch, "none.db")) as history,
    ):
        engine = Engine(project, history, Selection(everything=True))
        pins = choose_pins(engine.stacks, stack or ([] if python else ["release"]), python)
        found = {pin.name: engine.abilities(pin) for pin in pins}
    if json:
        show_json({"stacks": [{"name": name, "flows": flows} for name, flows in found.items()]})
    else:
        show([line for name, flows in found.items() for line in ["", *_table(name, flows)]][1:])
    is_broken = any(flow.reach == "broken" for flows in found.values() for flow in flows)
    raise typer.Exit(ExitStatus.INCOMPLETE if is_broken else ExitStatus.OK)


def _table(stack: str, flows: list[FlowAbility]) -> list[str]:
    rows = [("flow", stack)]
    rows += [(f.name, f"{f.reach}: {f.reason}" if f.reason else f.reach) for f in flows]
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {text}" for name, text in rows]
