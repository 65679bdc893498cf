"""What the commands that only read the history have in common."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.analysis import explain, fingerprint
from harness.history import History
from harness.project import Project
from harness.records import Outcome, Stack
from harness.stacks.lookup import find_stacks

StoredStacks = Annotated[
    list[str] | None,
    Option("--stack", metavar="S", help="A stored stack, a lane or a range. Repeatable."),
]


def open_history(project: Project, db: Path | None) -> History:
    return History.open(db or project.database, create=False)


def stacks_named(history: History, specs: Iterable[str]) -> list[Stack]:
    stored = history.stacks()
    keys = {stack.key for spec in specs for stack in find_stacks(spec, stored)}
    return [stack for stack in stored if stack.key in keys]


def brief(outcome: Outcome) -> dict[str, Any]:
    """For JSON."""
    return {
        "stack": outcome.stack.name,
        "status": outcome.status,
        "stage": outcome.stage,
        "fingerprint": fingerprint(outcome),
        "message": explain(outcome).cause or None,
    }
