"""`harness report`"""

import gc
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import options
from harness.cli.stored import open_history
from harness.project import Project
from harness.report import ReportData, files, summary, write_site


def command(
    db: options.Database = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Where to write. Default: reports/.")
    ] = None,
    show: Annotated[bool, Option("--open", help="Open the site in a browser.")] = False,
    summary_file: Annotated[
        Path | None,
        Option("--summary", metavar="FILE", dir_okay=False, help="Append a Markdown summary."),
    ] = None,
) -> None:
    """Render the history as a static site, and print the path of its front page."""
    # A long history is millions of objects that stay in use, so frequent collections find nothing.
    gc.set_threshold(200_000)
    project = Project.find()
    with open_history(project, db) as history:
        report = ReportData(history, project)
    front = (out or project.reports).absolute() / "index.html"
    write_site(files(report), front.parent)
    if summary_file:
        summary_file.parent.mkdir(parents=True, exist_ok=True)
        with summary_file.open("a", encoding="utf-8") as file:
            file.write("\n" + summary(report))
    print(front)
    if show and not webbrowser.open(front.as_uri()):
        print("No browser was found; open that file in one.", file=sys.stderr)
