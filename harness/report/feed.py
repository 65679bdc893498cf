"""What the feed and the badge say."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from harness.analysis import cause_of
from harness.digests import digest
from harness.records import Stack
from harness.report.model import ReportData, stack_id
from harness.report.news import StackNews, headline
from harness.text import counted, listed

_MOST_ENTRIES = 200
_MOST_CELLS = 20


@dataclass(frozen=True)
class FeedEntry:
    id: str
    updated: datetime
    title: str
    text: str
    path: str


def urn(*parts: object) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"export-harness:{digest(*parts)}").urn


def entries(report: ReportData) -> list[FeedEntry]:
    """Newest first. An id depends on the stack's name and the cause, and so outlives reruns."""
    found = {entry.id: entry for entry in (*_changes(report), *_breakages(report))}
    return sorted(found.values(), key=lambda e: (e.updated, e.id), reverse=True)[:_MOST_ENTRIES]


def _changes(report: ReportData) -> Iterator[FeedEntry]:
    for column in report.columns.values():
        for group in column.night.groups:
            cells = listed(group.cells, _MOST_CELLS, " ".join)
            yield _entry(
                column.stack,
                group.changes[0].group,
                min(change.after.created for change in group.changes),
                f"{group.kind.noun.capitalize()} in {column.stack.name}: {headline(group)}",
                f"{counted(len(group.changes), 'cell')}, against {group.before.name}: {cells}",
            )


def _breakages(report: ReportData) -> Iterator[FeedEntry]:
    for lane in report.lanes:
        for breakage in lane.timeline.breakages:
            stack, good = breakage.stacks[0], breakage.last_good
            yield _entry(
                stack,
                breakage.fingerprint,
                report.last_used[stack.key],
                f"{stack.name} cannot be imported: {cause_of(breakage.failure)}",
                f"The last good stack is {good.name}." if good else "No earlier stack has run.",
            )


def _entry(stack: Stack, cause: object, updated: datetime, title: str, text: str) -> FeedEntry:
    id_, path = urn(stack.name, stack.platform, cause), f"stack/{stack_id(stack)}.html"
    return FeedEntry(id_, updated, title, f"{text} ({stack.platform})", path)


def badge(news: list[StackNews]) -> tuple[str, str]:
    """Its words and its tone. Stacks outside a lane are experiments, and count only if alone."""
    news = [latest for latest in news if latest.stack.lane] or news
    if not news:
        return "no data", "none"
    if any(latest.night.coverage.broken for latest in news):
        return "broken stack", "bad"
    if failing := sum(latest.unaccepted for latest in news):
        return f"{failing:,} failing", "bad"
    if any(latest.gaps or latest.errors for latest in news):
        return "incomplete", "warn"
    return "no new failures", "good"
