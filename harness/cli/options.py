"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = Annotated[
    list[Path] | None,
    Argument(metavar="[PATH]...", help="Case files, folders or scripts. Default: cases/."),
]
Database = Annotated[
    Path | None, Option("--db", metavar="FILE", help="The history. Default: results/results.db.")
]
Python = Annotated[Path | None, Option(metavar="EXE", help="Use this environment as it is.")]
Flows = Annotated[
    list[str] | None, Option("--flow", metavar="F", help="Only this flow. Repeatable.")
]
Keyword = Annotated[
    str,
    Option("-k", metavar="EXPR", help="Only cells whose case, flow or tags match, as in pytest."),
]
Tags = Annotated[
    list[str] | None, Option("--tag", metavar="TAG", help="Only cases with this tag. Repeatable.")
]
Workers = Annotated[
    int | None, Option("-n", metavar="WORKERS", min=0, help="Cells at once. Default: one per core.")
]
Timeout = Annotated[
    float | None,
    Option("--timeout", metavar="SECONDS", min=0.001, help="Time allowed for one cell."),
]
Minutes = Annotated[float, Option(metavar="N", min=0.001, max=10_000, help="The time to spend.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document, and all else on stderr.")]
SourceOptions = Annotated[
    list[str] | None,
    Option("--source", metavar="PACKAGE=PATH_OR_URL", help="A git repository of it. Repeatable."),
]
Measure = Annotated[
    bool, Option("--measure", help="Also measure each passing program's latency and memory.")
]
Everything = Annotated[bool, Option("--all", help="Include the extended suites.")]
