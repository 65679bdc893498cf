"""`harness export`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.stored import StoredStacks, open_history, stacks_named
from harness.errors import UsageError
from harness.history import History
from harness.history.exchange import export_history, is_export
from harness.project import Project
from harness.records import Stack
from harness.text import counted


def command(
    file: Annotated[
        Path, Argument(metavar="FILE", dir_okay=False, help="Compressed if it ends in .gz.")
    ],
    stack: StoredStacks = None,
    local: Annotated[
        bool, Option("--local", help="Only what ran with this database, not what was imported.")
    ] = False,
    db: options.Database = None,
) -> None:
    """Write the history as JSON lines."""
    # `harness export model.py` is an easy mistake, and must not overwrite the model.
    if file.is_file() and file.stat().st_size and not is_export(file):
        raise UsageError(
            f"{file} is not an exported history, and was left as it is; name a file to write"
        )
    with open_history(Project.find(), db) as history:
        count = export_history(history, file, _every_lock(history, stack) if stack else None, local)
    print(f"Wrote {counted(count, 'outcome')} to {file}.", file=sys.stderr)


def _every_lock(history: History, specs: list[str]) -> list[Stack]:
    """A name that was locked again has outcomes under each of its locks."""
    names = {stack.name for stack in stacks_named(history, specs)}
    return [stack for stack in history.stacks() if stack.name in names]
