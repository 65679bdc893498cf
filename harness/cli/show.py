"""`harness show`"""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from textwrap import indent
from typing import Annotated, Any

from typer import Argument

from harness.analysis import Explanation, Verdict, explain, fingerprint, settle
from harness.analysis.case_edits import CaseEdits
from harness.analysis.fingerprints import all_located
from harness.analysis.owners import BisectAnswers, bisect_answers
from harness.analysis.rows import Cell
from harness.cli import options
from harness.cli.stored import StoredStacks, brief, open_history, stacks_named
from harness.cli.text import show, show_json
from harness.errors import UsageError
from harness.project import Project
from harness.records import Outcome, Stack
from harness.stacks.names import is_mix
from harness.text import counted

# A cell, and the lane and platform of its verdicts, which are oldest first.
_Histories = dict[tuple[Cell, str, str], list[Verdict]]
_OUTDATED = "  (outdated: the case was edited since)"


def command(
    case: Annotated[
        str, Argument(metavar="CASE", help="A case. Without a variant, all its variants.")
    ],
    flow: options.Flows = None,
    stack: StoredStacks = None,
    json: options.Json = False,
    db: options.Database = None,
) -> None:
    """Show one case's history, and its latest failure in each flow in full."""
    with open_history(Project.find(), db) as history:
        stored = history.cells()
        cells = set(_cells(case, flow or [], stored))
        stacks = stacks_named(history, stack) if stack else history.stacks()
        answers = bisect_answers(history, history.bisections())
        # An edit may show only in a flow or on a stack that was not asked for.
        outcomes = history.outcomes(cells=_cells(case, [], stored))
    edits = CaseEdits(outcomes)
    outcomes = all_located([outcome for outcome in outcomes if outcome.cell in cells])
    if not stack:
        outcomes = [one for one in outcomes if not is_mix(one.stack.name)] or outcomes
    if not (histories := _histories(outcomes, stacks)):
        raise UsageError(f"{case} has no outcome on {', '.join(stack or [])}")
    if json:
        verdicts = [verdict for own in histories.values() for verdict in own]
        show_json({"outcomes": [_document(verdict, edits, answers) for verdict in verdicts]})
    else:
        text = "\n".join([*_overview(histories, edits), *_failures(histories, edits, answers)])
        show([text.removeprefix("\n")])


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


def _overview(histories: _Histories, edits: CaseEdits) -> Iterator[str]:
    for (cell, lane, platform), verdicts in histories.items():
        yield f"\n{' '.join(cell)} ({lane}, {platform})"
        rows = list(_stretches(verdicts, edits, merge=lane != "other"))
        width = max(len(names) for names, _ in rows)
        yield from (f"  {names:{width}}  {result}" for names, result in rows)


def _stretches(verdicts: list[Verdict], edits: CaseEdits, merge: bool) -> Iterator[tuple[str, str]]:
    rows: list[tuple[list[str], str]] = []
    last, last_result = verdicts[0].outcome, ""
    for verdict in verdicts:
        outcome, outdated = verdict.outcome, edits.is_outdated(verdict.outcome)
        result = _result(verdict) + (_OUTDATED if outdated else "")
        edited = not outcome.info.same_series(last.info)
        if edited or result != last_result or not merge:
            rows.append(([], f"{result}  (case edited)" if edited and not outdated else result))
        rows[-1][0].append(outcome.stack.name)
        last, last_result = outcome, result
    for names, result in rows:
        span = f"{names[0]} to {names[-1]} ({counted(len(names), 'stack')})"
        yield span if len(names) > 1 else names[0], result


def _result(verdict: Verdict) -> str:
    outcome = verdict.outcome
    parts = [outcome.state, fingerprint(outcome), "flaky" if verdict.flaky else ""]
    parts.append(outcome.metrics.kept_signal)
    if outcome.reused_from not in (None, outcome.stack.name):
        parts.append("reused")
    if not outcome.failure:
        parts.append(_note(outcome))
    return "  ".join(filter(None, parts))


def _note(success: Outcome) -> str:
    if not success.vacuous:
        return "".join(success.notes[:1])
    # The last note gives the reason. That of a script or a shipped file does not say "vacuous".
    reason = "".join(success.notes[-1:])
    return reason if reason.startswith("vacuous") else f"vacuous  {reason}".rstrip()


def _failures(histories: _Histories, edits: CaseEdits, answers: BisectAnswers) -> Iterator[str]:
    latest: dict[Cell, Outcome] = {}
    failed = [v.outcome for own in histories.values() for v in own if v.outcome.failure]
    for outcome in sorted(failed, key=lambda one: (not edits.is_outdated(one), one.stack.day)):
        latest[outcome.cell] = outcome
    # Flows often share a failure, which is then shown once.
    current_last = sorted(latest.values(), key=edits.is_outdated, reverse=True)
    for outcome in {fingerprint(outcome): outcome for outcome in current_last}.values():
        yield from _in_full(outcome, explain(outcome, answers), edits.is_outdated(outcome))


def _in_full(outcome: Outcome, why: Explanation, outdated: bool) -> Iterator[str]:
    failure = outcome.failure
    assert failure is not None
    where = f"{' '.join(outcome.cell)} on {outcome.stack.name}"
    yield f"\n{fingerprint(outcome)}  {where}: {outcome.state}{_OUTDATED if outdated else ''}"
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


def _document(verdict: Verdict, edits: CaseEdits, answers: BisectAnswers) -> dict[str, Any]:
    outcome = verdict.outcome
    return {
        "case": outcome.case,
        "flow": outcome.flow,
        "platform": outcome.stack.platform,
        **brief(outcome),
        "vacuous": outcome.vacuous,
        "flaky": verdict.flaky,
        "confirmed": verdict.confirmed,
        "outdated": edits.is_outdated(outcome),
        "metrics": outcome.metrics,
        "notes": outcome.notes,
        "failure": outcome.failure,
        "explanation": outcome.failure and asdict(explain(outcome, answers)),
    }
