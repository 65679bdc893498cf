"""`harness init`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.text import show
from harness.nightly.adopting import UNKNOWN_SOURCE, installed_source, set_up


def command(
    source: Annotated[
        str | None,
        Option(
            "--harness",
            metavar="OWNER/NAME@COMMIT",
            help="The harness on GitHub, for the workflows. Default: where pip took it from.",
        ),
    ] = None,
) -> None:
    """Add a first case, the workflows and ignore rules to this folder. Nothing is overwritten."""
    source = source or installed_source()
    lines = list(set_up(Path.cwd(), source))
    if source == UNKNOWN_SOURCE and any(line.startswith("Wrote .github") for line in lines):
        lines.append(
            f"This harness was not installed from GitHub: replace {source} in the workflows."
        )
    show([*lines, "Next: harness run --stack release"])
