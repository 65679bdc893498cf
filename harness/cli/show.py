"""`harness show`"""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from textwrap import indent
from typing import Annotated, Any

from typer import Argument

from harness.analysis import Verdict, explain, fingerprint, settle
from harness.analysis.rows import Cell
from harness.cli import options
from harness.cli.stored import Stacks, brief, open_history, stacks_named
from harness.cli.text import show, show_json
from harness.errors import UsageError
from harness.project import Project
from harness.records import Outcome, Stack
from harness.text import counted

# A cell, and the lane and platform of its verdicts, which are oldest first.
_Histories = dict[tuple[Cell, str, str], list[Verdict]]


def command(
    case: Annotated[
        str, Argument(metavar="CASE", help="A case. Without a variant, all its variants.")
    ],
    flow: options.Flows = None,
    stack: Stacks = None,
    json: options.Json = False,
    db: options.Database = None,
) -> None:
    """Show one case's history, and its latest failure in each flow in full."""
    with open_history(Project.find(), db) as history:
        cells = _cells(case, flow or [], history.cells())
        stacks = stacks_named(history, stack) if stack else history.stacks()
        histories = _histories(history.outcomes(cells=cells), stacks)
    if not histories:
        raise UsageError(f"{case} has no outcome on {', '.join(stack or [])}")
    if json:
        show_json({"outcomes": [_document(v) for own in histories.values() for v in own]})
    else:
        show([*_overview(histories), *_failures(histories)][1:])


def _cells(case: str, flows: list[str], stored: list[Cell]) -> list[Cell]:
    cells = [cell for cell in stored if case in (cell[0], cell[0].partition("[")[0])]
    if not cells:
        close = difflib.get_close_matches(case, {name for name, _ in stored})
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise UsageError(f"the history has no case {case!r}{hint}")
    own = sorted({flow for _, flow in cells})
    if unknown := [flow for flow in flows if flow not in own]:
        raise UsageError(f"{case} has no outcome in flow {unknown[0]!r}; it has {', '.join(own)}")
    return [cell for cell in cells if not flows or cell[1] in flows]


def _histories(outcomes: list[Outcome], stacks: list[Stack]) -> _Histories:
    positions = {stack.key: position for position, stack in enumerate(stacks)}
    runs = defaultdict(list)
    for outcome in outcomes:
        if outcome.stack.key in positions:
            runs[outcome.cell, positions[outcome.stack.key]].append(outcome)
    histories = defaultdict(list)
    for cell, position in sorted(runs):
        stack = stacks[position]
        histories[cell, stack.lane or "other", stack.platform].append(settle(runs[cell, position]))
    return histories


def _overview(histories: _Histories) -> Iterator[str]:
    for (cell, lane, platform), verdicts in histories.items():
        yield f"\n{' '.join(cell)} ({lane}, {platform})"
        rows = list(_stretches(verdicts, merge=lane != "other"))
        width = max(len(names) for names, _ in rows)
        yield from (f"  {names:{width}}  {result}" for names, result in rows)


def _stretches(verdicts: list[Verdict], merge: bool) -> Iterator[tuple[str, str]]:
    def sameness(verdict: Verdict) -> object:
        outcome = verdict.outcome
        return _result(verdict), outcome.info.revision, merge or outcome.id

    revision = verdicts[0].outcome.info.revision
    for _, stretch in groupby(verdicts, sameness):
        first, *rest = stretch
        names = first.outcome.stack.name
        if rest:
            names += f" to {rest[-1].outcome.stack.name} ({counted(len(rest) + 1, 'stack')})"
        edited, revision = first.outcome.info.revision != revision, first.outcome.info.revision
        yield names, _result(first) + "  (case edited)" * edited


def _result(verdict: Verdict) -> str:
    outcome = verdict.outcome
    parts = [outcome.state, fingerprint(outcome), verdict.flaky and "flaky"]
    parts += [outcome.vacuous and "vacuous", outcome.reused_from and "reused"]
    parts += [] if outcome.failure else outcome.notes[:1]
    return "  ".join(part for part in parts if isinstance(part, str))


def _failures(histories: _Histories) -> Iterator[str]:
    latest: dict[Cell, Outcome] = {}
    failed = [v.outcome for own in histories.values() for v in own if v.outcome.failure]
    for outcome in sorted(failed, key=lambda outcome: outcome.stack.day):
        latest[outcome.cell] = outcome
    # Flows often share a failure, which is then told once.
    for outcome in {fingerprint(outcome): outcome for outcome in latest.values()}.values():
        yield from _in_full(outcome)


def _in_full(outcome: Outcome) -> Iterator[str]:
    assert outcome.failure is not None
    why, failure = explain(outcome), outcome.failure
    where = f"{' '.join(outcome.cell)} on {outcome.stack.name}"
    yield f"\n{fingerprint(outcome)}  {where}: {outcome.state}"
    facts = {
        "cause": why.cause,
        "owner": why.owner,
        "code": why.user_line,
        "remedy": why.remedy,
        "issue": outcome.info.issue,
        "notes": "; ".join(outcome.notes),
    }
    yield from (f"  {name:8}{value}" for name, value in facts.items() if value)
    told = failure.message.strip() in failure.traceback + why.cause
    texts = {"Message": "" if told else failure.message, "Log": failure.log}
    for title, text in ({"Traceback": failure.traceback} | texts).items():
        if text.strip():
            yield f"\n  {title}\n{indent(text.strip(), '    ')}"


def _document(verdict: Verdict) -> dict[str, Any]:
    outcome = verdict.outcome
    return {
        "case": outcome.case,
        "flow": outcome.flow,
        "platform": outcome.stack.platform,
        **brief(outcome),
        "flaky": verdict.flaky,
        "confirmed": verdict.confirmed,
        "metrics": outcome.metrics,
        "notes": outcome.notes,
        "failure": outcome.failure,
        "explanation": outcome.failure and asdict(explain(outcome)),
    }
