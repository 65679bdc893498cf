"""`harness import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.cli import options
from harness.errors import UsageError
from harness.history import History
from harness.history.exchange import SUFFIXES, import_history
from harness.project import Project
from harness.text import counted


def command(
    paths: Annotated[
        list[Path],
        Argument(metavar="FILE...", exists=True, help="Exports, or folders of *.jsonl[.gz] files."),
    ],
    db: options.Database = None,
) -> None:
    """Merge exported histories into the database, each file whole or not at all."""
    files = [file for path in paths for file in _files(path)]
    if not files:
        raise UsageError(f"there is no *.jsonl or *.jsonl.gz file below {paths[0]}")
    outcomes = new = 0
    refusals = []
    with History.open(db or Project.find().database) as history:
        for file in files:
            try:
                tally = import_history(history, file)
            except UsageError as error:
                # One shard's bad file is no reason to lose the others.
                refusals.append(str(error))
            else:
                outcomes, new = outcomes + tally.outcomes, new + tally.new
    read = counted(len(files) - len(refusals), "file")
    print(f"Read {counted(outcomes, 'outcome')} from {read}; {new:,} new.")
    if refusals:
        raise UsageError("\n".join(refusals))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("[!.]*") if file.name.endswith(SUFFIXES))
