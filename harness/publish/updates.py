"""Brings the issues in line with the history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis import Bisection
from harness.publish import text
from harness.publish.causes import Cause, origin
from harness.publish.tracker import TrackedIssue, Tracker


class IssueAction(StrEnum):
    OPEN = "open"
    # Over the cap. A later run opens it, if it still fails.
    DEFER = "defer"
    CLOSE = "close"
    REOPEN = "reopen"


@dataclass(frozen=True)
class IssueUpdate:
    """What is to be done about one fingerprint's issue."""

    action: IssueAction
    fingerprint: str
    issue: TrackedIssue | None = None
    title: str = ""
    text: str = ""
    origin: str = ""

    def apply(self, tracker: Tracker) -> int | None:
        """Gives the issue's number."""
        if self.issue:
            tracker.move(
                self.issue, "closed" if self.action is IssueAction.CLOSE else "open", self.text
            )
            return self.issue.number
        if self.action is IssueAction.OPEN:
            return tracker.open(self.fingerprint, self.origin, self.title, self.text)
        return None


def updates(
    causes: Mapping[str, Cause], bisections: Sequence[Bisection], tracker: Tracker, most_new: int
) -> Iterator[IssueUpdate]:
    """Only reads from the tracker."""
    renamed = {origin: name for name, cause in causes.items() for origin in cause.origins}
    issues = defaultdict(list)
    for issue in tracker.issues():
        name = issue.fingerprint if issue.fingerprint in causes else renamed.get(issue.origin)
        issues[name].append(issue)
    opened = 0
    for fingerprint, cause in causes.items():
        own = issues[fingerprint]
        if cause.resolved:
            for issue in own:
                # One that a person has reopened is theirs to close.
                if issue.is_open and issue.left_open:
                    yield IssueUpdate(IssueAction.CLOSE, fingerprint, issue, text=text.fixed(cause))
        elif not cause.open_changes or any(issue.is_open for issue in own):
            continue
        elif own:
            if tracker.was_closed_by_harness(own[0]):
                comment = text.returned(cause, bisections)
                yield IssueUpdate(
                    IssueAction.REOPEN, fingerprint, own[0], text.title(cause), comment
                )
        elif (opened := opened + 1) > most_new:
            yield IssueUpdate(IssueAction.DEFER, fingerprint, title=text.title(cause))
        else:
            body, first = text.body(cause, bisections), origin(cause.open_changes[0])
            yield IssueUpdate(IssueAction.OPEN, fingerprint, None, text.title(cause), body, first)
