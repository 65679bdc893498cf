"""Brings the issues in line with the history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.analysis import Bisection
from harness.publish import text
from harness.publish.causes import Cause, witness
from harness.publish.tracker import Issue, Tracker


class Action(StrEnum):
    OPEN = "open"
    # Over the cap. A later run opens it, if it still fails.
    DEFER = "defer"
    CLOSE = "close"
    REOPEN = "reopen"


@dataclass(frozen=True)
class Step:
    action: Action
    fingerprint: str
    issue: Issue | None = None
    title: str = ""
    text: str = ""
    witness: str = ""

    def take(self, tracker: Tracker) -> int | None:
        """Gives the issue's number."""
        if self.issue:
            tracker.move(self.issue, "closed" if self.action is Action.CLOSE else "open", self.text)
            return self.issue.number
        if self.action is Action.OPEN:
            return tracker.open(self.fingerprint, self.witness, self.title, self.text)
        return None


def steps(
    causes: Mapping[str, Cause], bisections: Sequence[Bisection], tracker: Tracker, most_new: int
) -> Iterator[Step]:
    """Only reads from the tracker."""
    issues = _by_cause(tracker.issues(), causes)
    opened = 0
    for fingerprint, cause in causes.items():
        own = issues.get(fingerprint, [])
        if cause.resolved:
            for issue in own:
                # One that a person has reopened is theirs to close.
                if issue.is_open and issue.left_open:
                    yield Step(Action.CLOSE, fingerprint, issue, text=text.fixed(cause))
        elif not cause.news or any(issue.is_open for issue in own):
            continue
        elif own:
            if tracker.was_closed_by_harness(own[0]):
                comment = text.returned(cause, bisections)
                yield Step(Action.REOPEN, fingerprint, own[0], text.title(cause), comment)
        elif (opened := opened + 1) > most_new:
            yield Step(Action.DEFER, fingerprint, title=text.title(cause))
        else:
            body, first = text.account(cause, bisections), witness(cause.news[0])
            yield Step(Action.OPEN, fingerprint, None, text.title(cause), body, first)


def _by_cause(issues: list[Issue], causes: Mapping[str, Cause]) -> dict[str, list[Issue]]:
    renamed = {one: name for name, cause in causes.items() for one in cause.witnesses}
    found: dict[str, list[Issue]] = {}
    for issue in issues:
        name = issue.fingerprint if issue.fingerprint in causes else renamed.get(issue.witness)
        if name:
            found.setdefault(name, []).append(issue)
    return found
