"""`harness export`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.cli.stored import Stacks, open_history, stacks_named
from harness.errors import UsageError
from harness.history.exchange import export_history
from harness.project import Project
from harness.text import counted

_SQLITE = b"SQLite format 3\0"


def command(
    file: Annotated[
        Path, Argument(metavar="FILE", dir_okay=False, help="Compressed if it ends in .gz.")
    ],
    stack: Stacks = None,
    local: Annotated[
        bool, Option("--local", help="Only what ran with this database, not what was imported.")
    ] = False,
    db: options.Database = None,
) -> None:
    """Write the history as JSON lines."""
    if file.is_file():
        with file.open("rb") as present:
            if present.read(len(_SQLITE)) == _SQLITE:
                raise UsageError(f"{file} is a database; name a text file to write")
    with open_history(Project.find(), db) as history:
        count = export_history(
            history, file, stacks_named(history, stack) if stack else None, local
        )
    print(f"Wrote {counted(count, 'outcome')} to {file}.", file=sys.stderr)
