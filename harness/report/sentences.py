"""A lane's status in words: the sentence of the front page and the summary, and the badge."""

from collections.abc import Sequence

from harness.analysis import ChangeKind, explain
from harness.analysis.groups import ChangeGroup
from harness.analysis.status import OpenFailure, StackStatus, Tone
from harness.text import counted


def sentence(status: StackStatus) -> str:
    """It holds no text from a case or a stack."""
    gaps = "; ".join(gap.text for gap in status.gaps)
    if not status.statuses:
        parts = [f"no results for that {'night' if status.is_dated else 'stack'}: {gaps}"]
        if status.failing:
            parts.append(_failing(status.failing, "still failing when last run"))
    else:
        parts = [_results(status)]
        if gaps:
            parts.append(f"incomplete: {gaps}")
    if status.is_quiet:
        parts.append(silence(status))
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts)


def silence(status: StackStatus) -> str:
    return f"this lane has gone quiet: nothing new since {status.timeline.last_active:%Y-%m-%d}"


def badge(latest: Sequence[StackStatus]) -> tuple[str, str]:
    """Its words and its tone. Stacks outside a lane are experiments, and count only if alone."""
    latest = [status for status in latest if status.stack.lane] or latest
    if not latest:
        return "no data", "none"
    failing = sum(status.unaccepted for status in latest)
    words = [f"{failing:,} failing"] if failing else []
    for status in latest:
        if status.night.coverage.broken:
            words.append("broken stack")
        elif status.gaps:
            words.append("incomplete" if status.statuses else "no results")
        if status.is_quiet:
            words.append("gone quiet")
    if worse := sum(status.changed[ChangeKind.METRIC] for status in latest):
        words.append(counted(worse, ChangeKind.METRIC.noun))
    tone = max((status.tone for status in latest), key=list(Tone).index)
    return ", ".join(dict.fromkeys(words)) or "no new failures", tone


def headline(group: ChangeGroup) -> str:
    if group.fingerprint:
        return explain(group.example).cause
    return group.changes[0].details[0]


def _results(status: StackStatus) -> str:
    ran = counted(status.statuses.total(), "cell")
    if not status.previous:
        return f"{_failing(status.failing, 'failing')}, of {ran}; no earlier stack to compare with"
    first = status.failing_from_the_start
    new = {failure.outcome.cell for failure in first}
    old = [failure for failure in status.still_failing if failure.outcome.cell not in new]
    parts = [*_changes(status), _failing(old, "still failing")]
    if first:
        parts.append(_failing(first, "failing with no earlier result"))
    return f"{', '.join(parts)}; {ran} ran"


def _changes(status: StackStatus) -> list[str]:
    parts = []
    for kind in (ChangeKind.REGRESSION, ChangeKind.DIFFERENT, ChangeKind.METRIC):
        groups = [group for group in status.new if group.kind == kind]
        if count := status.changed[kind]:
            is_regression = kind == ChangeKind.REGRESSION
            text = f"{count:,} newly failing" if is_regression else counted(count, kind.noun)
            causes = [counted(len(groups), "cause")] if is_regression and count > 1 else []
            parts.append(
                _noted(text, causes + _accepted(sum(map(status.accepted_in, groups)), count))
            )
    return [*(parts or ["nothing newly failing"]), f"{status.changed[ChangeKind.FIX]:,} fixed"]


def _failing(failures: list[OpenFailure], words: str) -> str:
    accepted = sum(failure.accepted for failure in failures)
    return _noted(f"{len(failures):,} {words}", _accepted(accepted, len(failures)))


def _accepted(accepted: int, of: int) -> list[str]:
    return [f"{'all' if accepted == of else f'{accepted:,}'} accepted"] if accepted else []


def _noted(text: str, notes: list[str]) -> str:
    return f"{text} ({', '.join(notes)})" if notes else text
