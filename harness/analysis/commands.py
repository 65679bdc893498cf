"""Shell commands that run an outcome's cell again."""

import re
import shlex
from pathlib import Path

from harness.analysis.old_files import parse_flow
from harness.records import Outcome


def selecting_flow(flow: str) -> str | None:
    """What `--flow` must be for a cell of this flow to run; a script's own run needs none."""
    return None if flow == "script" else (parse_flow(flow) or [flow])[0]


def command_for(name: str, outcome: Outcome, *options: str) -> str:
    path, selection = outcome.info.path, []
    if flow := selecting_flow(outcome.flow):
        selection += ["--flow", flow]
        # `-k` takes an expression, in which not every character of a name may stand.
        if word := re.match(r"\w[\w.:+\[\]-]*", outcome.case):
            selection += ["-k", word[0]]
    if outcome.metrics.latency_ms is not None:
        options += ("--measure",)
    paths = [path]
    if path.endswith(".pte"):
        paths += [str(Path(path).parent / data) for data in outcome.info.files]
    files = [f"./{file}" if file.startswith("-") else file for file in paths]
    return f"harness {name} {shlex.join([*files, *selection, *options])}"
