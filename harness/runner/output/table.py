"""The end of a run, for a person to read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from harness.analysis import Thresholds, change, explain, fingerprint
from harness.analysis.owners import BisectAnswers
from harness.analysis.verdicts import VACUOUS, counted_as
from harness.errors import ExitStatus
from harness.grouping import grouped
from harness.records import Status
from harness.runner.collect.flows import PTE, SCRIPT
from harness.runner.collect.listing import RECIPE_TAG
from harness.runner.output.acceptance import Standing
from harness.runner.output.summary import Summary
from harness.text import CONTROL_CHARACTER, counted, listed, size

# A longer table shows only the cells that need attention.
_MOST_ROWS = 120
_MOST_LISTED = 8
_MOST_CAUSES = 30
_EXIT_REASONS = {
    ExitStatus.FAILURES: "not accepted",
    ExitStatus.USAGE: "with a faulty case",
    ExitStatus.INCOMPLETE: "left undone by the environment",
}


def render(summary: Summary, width: int) -> Text:
    broken = {run.stack.key for run in summary.runs if run.broken}
    rows = [row for row in summary.rows if row.result.outcome.stack.key not in broken]
    parts = [
        _table(rows, width),
        *_causes(rows, summary.answers),
        *_remarks(rows, summary.acceptance.thresholds),
        *_totals(summary),
    ]
    whole = Text("\n\n").join(part for part in parts if part)
    # Messages come from the code under test. One character for one keeps the styles in place.
    whole.plain = CONTROL_CHARACTER.sub(" ", whole.plain)
    return whole


def _table(rows: Sequence[Standing], width: int) -> Text:
    grid: dict[tuple[str, str], dict[str, Standing]] = defaultdict(dict)
    for row in rows:
        grid[row.result.outcome.cell][row.result.outcome.stack.name] = row
    stacks = list(dict.fromkeys(row.result.outcome.stack.name for row in rows))
    cells = sorted(grid)
    if len(cells) > _MOST_ROWS:
        cells = [c for c in cells if any(r.status for r in grid[c].values())][:_MOST_ROWS]
    if not cells:
        return Text()
    marks = {cell: [_mark(grid[cell].get(stack)) for stack in stacks] for cell in cells}
    across = _columns([["case", "flow", *stacks], *([*cell, *marks[cell]] for cell in cells)])
    down = _columns(
        [
            ["", *(case for case, _ in cells)],
            ["stack", *(flow for _, flow in cells)],
            *([stack, *(marks[cell][i] for cell in cells)] for i, stack in enumerate(stacks)),
        ]
    )
    fitting = [lines for lines in (across, down) if max(map(len, lines)) <= width]
    lines = fitting[0] if fitting else across if len(stacks) <= 3 else _spans(marks, stacks)
    if len(cells) < len(grid):
        lines.append(Text(f"({len(grid) - len(cells)} more rows; `harness report` has them all)"))
    return Text("\n").join(lines)


def _spans(marks: dict[tuple[str, str], list[Text]], stacks: list[str]) -> list[Text]:
    """For many stacks and many cells: a line for each stretch of stacks that agree."""
    rows: list[list[str | Text]] = [["case", "flow", "stacks", "outcome"]]
    for cell, own in marks.items():
        starts = [i for i in range(len(stacks)) if not i or own[i].plain != own[i - 1].plain]
        for start, end in zip(starts, [*starts[1:], len(stacks)], strict=True):
            span = " to ".join(dict.fromkeys([stacks[start], stacks[end - 1]]))
            rows.append([*(("", "") if start else cell), span, own[start]])
    return _columns(rows)


def _columns(rows: Sequence[Sequence[Any]]) -> list[Text]:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    lines: list[Text] = []
    for row in rows:
        line = Text(style="" if lines else "bold")
        for value, width in zip(row, widths, strict=True):
            line.append(value).append(" " * (width - len(value) + 2))
        line.rstrip()
        lines.append(line)
    return lines


def _mark(row: Standing | None) -> Text:
    if row is None:
        return Text("-", "dim")
    outcome = row.result.outcome
    words = outcome.state
    flags = {
        "accepted": row.accepted,
        "flaky": row.result.flaky,
        "vacuous": outcome.vacuous,
        "worse": row.regressions,
    }
    if shown := [flag for flag, applies in flags.items() if applies]:
        words += f" ({', '.join(shown)})"
    if outcome.metrics.kept_signal:
        words += f", {outcome.metrics.kept_signal}"
    calm = "green" if outcome.status.is_success else "dim"
    return Text(words, "bold red" if row.status else "yellow" if shown else calm)


def _causes(rows: Sequence[Standing], answers: BisectAnswers) -> Iterator[Text]:
    failing = [row for row in rows if row.status and row.result.outcome.failure]
    groups = grouped(failing, lambda row: fingerprint(row.result.outcome))
    for mark, group in sorted(groups.items(), key=lambda item: -len(item[1]))[:_MOST_CAUSES]:
        outcome = group[-1].result.outcome
        explanation = explain(outcome, answers)
        details = {
            "cells": _listed(group),
            "stacks": ", ".join(dict.fromkeys(row.result.outcome.stack.name for row in group)),
            "line": explanation.user_line,
            "owner": explanation.owner,
            "remedy": explanation.remedy,
        }
        text = Text(f"{outcome.state}: {explanation.cause}", "bold")
        text = Text.assemble(text, (f"  [{mark}]", "dim"))
        yield text.append("".join(f"\n  {key:7}{value}" for key, value in details.items() if value))
    if len(groups) > _MOST_CAUSES:
        yield Text(f"({len(groups) - _MOST_CAUSES} more causes; `harness report` has them all)")


def _remarks(rows: Sequence[Standing], thresholds: Thresholds) -> Iterator[Text]:
    remarks: dict[str, list[Standing]] = defaultdict(list)
    for row in rows:
        outcome, stack = row.result.outcome, row.result.outcome.stack.name
        before = row.before
        if before and not row.result.flaky and (found := change(before, outcome, thresholds)):
            remarks[f"{stack}, since {before.stack.name}: {found.kind.noun}"].append(row)
        if (latency := outcome.metrics.latency_ms) is not None:
            figures = f"{latency:.4g} ms, {size(outcome.metrics.runtime_memory or 0)}"
            remarks[f"{stack}: {figures}"].append(row)
        if cause := outcome.brought_by:
            remarks[f"{stack}: the change was brought by {cause}"].append(row)
        if reason := row.result.repeated_because:
            remarks[f"{stack}: run again, since {reason}"].append(row)
        if row.fixed:
            remarks[f"{stack}: fixed, though known.toml expects a failure"].append(row)
        if (twin := outcome.reused_from) and twin != stack:
            remarks[f"{stack}: reused from {twin}, which has equal contents"].append(row)
        if RECIPE_TAG in outcome.info.tags:
            remarks["With the harness's recipe, on the script's model and inputs"].append(row)
        for note in outcome.notes if outcome.flow in (SCRIPT.name, PTE.name) else ():
            remarks[f"{stack}: {note}"].append(row)
        for regression in row.regressions:
            remarks[f"{stack}: {regression}"].append(row)
    yield Text("\n".join(f"{remark}: {_listed(group)}" for remark, group in remarks.items()))


def _totals(summary: Summary) -> Iterator[Text]:
    lines = [f"{name}: incomplete: {reason}" for name, reason in summary.incomplete.items()]
    lines += summary.remarks
    for name, files in summary.untested.items():
        lines.append(
            f"{name}: the changes to {counted(len(files), 'native file')} went untested, "
            f"since nothing was compiled: {listed(files, _MOST_LISTED)}"
        )
    for run in summary.runs:
        if run.broken:
            cause = f"{run.broken.kind}: {run.broken.message}".splitlines()[0]
            lines.append(f"{run.stack.name}: cannot be imported, so no cell ran: {cause}")
    counts = Counter(counted_as(row.result.outcome) for row in summary.rows)
    accepted = sum(row.accepted is not None for row in summary.rows)
    known = sum(row.result.cached for row in summary.rows)
    totals = ", ".join(f"{counts[name]} {name}" for name in (*Status, VACUOUS) if counts[name])
    if summary.rows:
        lines.append(
            f"{counted(len(summary.rows), 'cell')}: {totals}; "
            f"{accepted} accepted, {known} already known"
        )
    statuses = Counter(row.status for row in summary.rows)
    reasons = [
        f"{statuses[status]} {why}" for status, why in _EXIT_REASONS.items() if statuses[status]
    ]
    if summary.incomplete:
        reasons.append("work is missing")
    elif summary.nothing_ran:
        reasons.append("nothing ran")
    lines.append(f"Exit status {summary.status:d}" + (f": {', '.join(reasons)}" if reasons else ""))
    yield Text("\n".join(lines))


def _listed(rows: Sequence[Standing]) -> str:
    cells = dict.fromkeys(row.result.outcome.cell for row in rows)
    return listed(list(cells), _MOST_LISTED, " ".join)
