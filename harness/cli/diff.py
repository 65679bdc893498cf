"""`harness diff`"""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from harness.analysis import Thresholds
from harness.analysis.owners import bisect_answers
from harness.analysis.schedule import Schedule
from harness.analysis.stack_diff import compare
from harness.cli import diff_json, diff_text, options
from harness.cli.stored import open_history
from harness.cli.text import show, show_json
from harness.errors import UsageError
from harness.project import Project
from harness.records import Stack
from harness.stacks.lookup import find_stacks


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def command(
    before: Annotated[str, Argument(metavar="S", help="The earlier stack.")],
    after: Annotated[str, Argument(metavar="S", help="The later stack.")],
    form: Annotated[Format, Option("--format", help="How to print it.")] = Format.TEXT,
    json: options.Json = False,
    platform: Annotated[str, Option(metavar="P", help="Such as macos-arm64.")] = "",
    everything: Annotated[bool, Option("--all", help="List every cell of each group.")] = False,
    db: options.Database = None,
) -> None:
    """Show what changed between two stored stacks, grouped by fingerprint."""
    project = Project.find()
    thresholds = project.table("changes", Thresholds)
    with open_history(project, db) as history:
        stacks = [stack for stack in Schedule(history).stacks if platform in ("", stack.platform)]
        if platform and not stacks:
            known = ", ".join(sorted({stack.platform for stack in history.stacks()})) or "none"
            raise UsageError(f"the history has no platform {platform!r}; it has {known}")
        pair = _pair(_by_platform(before, stacks), _by_platform(after, stacks))
        comparison = compare(history, *pair, thresholds)
        answers = bisect_answers(history, history.bisections())
    if json or form == Format.JSON:
        show_json(diff_json.document(comparison, answers))
    else:
        style = diff_text.MarkdownDiff if form == Format.MARKDOWN else diff_text.PlainDiff
        show(style(everything, answers).lines(comparison))


def _by_platform(spec: str, stacks: list[Stack]) -> dict[str, Stack]:
    found = find_stacks(spec, stacks)
    by_platform = {stack.platform: stack for stack in found}
    if len(by_platform) < len(found):
        names = ", ".join(dict.fromkeys(stack.name for stack in found))
        raise UsageError(f"{spec!r} means several stacks ({names}); name one")
    return by_platform


def _pair(before: dict[str, Stack], after: dict[str, Stack]) -> tuple[Stack, Stack]:
    shared = sorted(before.keys() & after.keys())
    if not shared:
        return before[min(before)], after[min(after)]
    if shared[1:]:
        print(f"Both also ran on {', '.join(shared[1:])}; see --platform.", file=sys.stderr)
    return before[shared[0]], after[shared[0]]
