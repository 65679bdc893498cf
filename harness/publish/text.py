"""What issues and comments say. Text from a case or a stack is always inside code markup."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import msgspec

from harness.analysis import Bisection, Change, explain
from harness.analysis.bisections import bisection_for
from harness.bisect.findings import BisectResult, LocatedChange
from harness.bisect.swaps import Blame
from harness.bisect.text import render
from harness.publish.causes import Cause
from harness.records import Outcome, Stack
from harness.stacks import Pin
from harness.text import abridged, code_block

# GitHub takes 256 characters in a title, and 65,536 in a body or a comment.
_LONGEST_TITLE, _LONGEST_FINDING, _LONGEST_EXCERPT = 200, 30_000, 8_000
_LONGEST_LINE = 400
_VERSION = re.compile(r"[\w.+!-]+", re.A)
# A title cannot be fenced, so these become look-alikes that mention and link nothing.
_INERT = str.maketrans("@#`", "\N{FULLWIDTH COMMERCIAL AT}\N{FULLWIDTH NUMBER SIGN}'")


def title(cause: Cause) -> str:
    flows = sorted({change.after.flow for change in cause.open_changes})
    where = ", ".join(flows) if len(flows) <= 3 else f"{len(flows)} flows"
    text = " ".join(f"[{where}] {explain(cause.open_changes[0].after).cause}".split()).translate(
        _INERT
    )
    return text if len(text) <= _LONGEST_TITLE else f"{text[: _LONGEST_TITLE - 3]}..."


def body(cause: Cause, bisections: Sequence[Bisection]) -> str:
    """The last good and first bad stacks, the failure, the commands to repeat it, and the cells."""
    finding = render(BisectResult(findings=_findings(cause, bisections))).strip()
    cells = [
        f"{c.after.case}  {c.after.flow}  since {c.after.stack.name} ({c.after.stack.platform})"
        for c in cause.open_changes
    ]
    parts = [
        finding if len(finding) <= _LONGEST_FINDING else _excerpt(finding.splitlines()),
        f"### Affected cells ({len(cells):,})",
        _excerpt(cells),
        f"Fingerprint `{cause.fingerprint}`. `harness publish` closes this issue once fresh "
        "processes pass wherever it failed. If you close it, it stays closed.",
    ]
    return "\n\n".join(parts) + "\n"


def returned(cause: Cause, bisections: Sequence[Bisection]) -> str:
    return f"It is back.\n\n{body(cause, bisections)}"


def fixed(cause: Cause) -> str:
    lines = []
    for timeline, history in cause.sightings:
        last = timeline.stacks[max(episode.last for episode in history.latest)]
        passed = timeline.stacks[max(episode.passes_since()[0].first for episode in history.latest)]
        lines.append(f"last seen in {last.name}, all passed by {passed.name} ({timeline.platform})")
    return f"Every cell that had this failure has passed since.\n\n{_excerpt(lines)}\n"


def _findings(cause: Cause, bisections: Sequence[Bisection]) -> list[LocatedChange]:
    """The cells of one boundary: one that was bisected, if there is any."""
    bisection = bisection_for(cause.open_changes, bisections)
    lead = (
        next(filter(bisection.explains, cause.open_changes)) if bisection else cause.open_changes[0]
    )
    first = _finding(lead, bisection)
    alike = [
        replace(first, change=change)
        for change in cause.open_changes
        if change is not lead and _boundary(change) == _boundary(lead)
    ]
    return [first, *(finding for finding in alike if finding.cause == first.cause)]


def _boundary(change: Change) -> tuple[str, str]:
    return change.before.stack.key, change.after.stack.key


def _finding(change: Change, bisection: Bisection | None) -> LocatedChange:
    before, after = _plain(change.before.stack), _plain(change.after.stack)
    change = replace(change, before=_clipped(change.before), after=_clipped(change.after))
    finding = LocatedChange(change, (Pin(before.name), Pin(after.name)), before, after, {})
    if bisection:
        finding.untested = dict.fromkeys(bisection.untested, "no verdict")
        finding.blame = Blame(bisection.package, bisection.undecided)
        finding.commits = bisection.commits
    return finding


def _plain(stack: Stack) -> Stack:
    """Versions are shown outside code markup."""
    versions = {name: v for name, v in stack.versions.items() if _VERSION.fullmatch(v)}
    python = stack.python if _VERSION.fullmatch(stack.python) else ""
    return msgspec.structs.replace(stack, versions=versions, python=python)


def _clipped(outcome: Outcome) -> Outcome:
    if outcome.failure is None:
        return outcome
    lines = [line[:_LONGEST_LINE] for line in outcome.failure.traceback.splitlines()]
    failure = msgspec.structs.replace(outcome.failure, traceback="\n".join(lines))
    return msgspec.structs.replace(outcome, failure=failure)


def _excerpt(lines: list[str]) -> str:
    lines = [line[:_LONGEST_LINE] for line in lines]
    fitting = sum(size <= _LONGEST_EXCERPT for size in accumulate(len(x) + 1 for x in lines))
    return code_block("\n".join(abridged(lines, fitting)))
