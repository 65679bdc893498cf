"""The feed's entries."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from harness.analysis import cause_of
from harness.analysis.status import StackStatus
from harness.digests import digest
from harness.records import Stack
from harness.report.model import ReportData, stack_id
from harness.report.sentences import headline, sentence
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
    every = [*_breakages(report), *_silences(report)]
    for status in report.columns.values():
        every += [*_changes(status), *_gaps(status), *_first_failures(status)]
    found = {entry.id: entry for entry in every}
    return sorted(found.values(), key=lambda e: (e.updated, e.id), reverse=True)[:_MOST_ENTRIES]


def _changes(status: StackStatus) -> Iterator[FeedEntry]:
    for group in status.night.groups:
        is_accepted = status.accepted_in(group) == len(group.changes)
        kind = f"accepted {group.kind.noun}" if is_accepted else group.kind.noun
        parts = [
            f"{counted(len(same), 'cell')}, against {same[0].before.stack.name}:"
            f" {listed(same, _MOST_CELLS, lambda change: ' '.join(change.after.cell))}"
            for same in group.by_before
        ]
        yield _entry(
            status.stack,
            group.changes[0].group,
            min(change.after.created for change in group.changes),
            f"{kind.capitalize()} in {status.stack.name}: {headline(group)}",
            "; ".join(parts),
        )


def _gaps(status: StackStatus) -> Iterator[FeedEntry]:
    stack, night = status.stack, status.night
    time = max(filter(None, (night.ran, night.planned)), default=None)
    # A stack that cannot be imported has its entry from `_breakages`.
    if time and stack.lane and status.gaps and (status.statuses or not night.coverage.broken):
        title = f"{'Incomplete' if status.statuses else 'No'} results for {stack.name}"
        causes = [gap.cause for gap in status.gaps if gap.cause]
        yield _entry(stack, "gaps", time, title, " ".join([sentence(status), *causes]))


def _first_failures(status: StackStatus) -> Iterator[FeedEntry]:
    stack = status.stack
    first = [one.outcome for one in status.failing_from_the_start if not one.accepted]
    if stack.lane and first:
        title = f"{counted(len(first), 'cell')} failing with no earlier result in {stack.name}"
        cells = listed([outcome.cell for outcome in first], _MOST_CELLS, " ".join)
        yield _entry(stack, "first", min(outcome.created for outcome in first), title, cells)


def _silences(report: ReportData) -> Iterator[FeedEntry]:
    for status in report.latest:
        if status.is_quiet and status.quiet_after:
            title = f"{report.lane_name(status.stack)} has gone quiet"
            yield _entry(status.stack, "quiet", status.quiet_after, title, sentence(status))


def _breakages(report: ReportData) -> Iterator[FeedEntry]:
    for lane in report.lanes:
        for breakage in lane.timeline.breakages:
            stack, good = breakage.stacks[0], breakage.last_good
            yield _entry(
                stack,
                breakage.fingerprint,
                report.columns[stack.key].night.ran or report.rendered,
                f"{stack.name} cannot be imported: {cause_of(breakage.failure)}",
                f"The last good stack is {good.name}." if good else "No earlier stack has run.",
            )


def _entry(stack: Stack, cause: object, updated: datetime, title: str, text: str) -> FeedEntry:
    id_, path = urn(stack.name, stack.platform, cause), f"stack/{stack_id(stack)}.html"
    return FeedEntry(id_, updated, title, f"{text} ({stack.platform})", path)
