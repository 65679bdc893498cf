"""The harness's issues in one repository. All that is known of an issue is in the issue."""

import re
from typing import Any

import msgspec

from harness.github import GitHub, GitHubError

_MARK = re.compile(r"<!-- export-harness v1 fingerprint=(\w+) witness=(\w+) left=(open|closed) -->")
# The author of what a workflow's own token writes. That token may not ask who it is.
_WORKFLOW_USER = "github-actions[bot]"


class TrackedIssue(msgspec.Struct, frozen=True):
    """An issue that the harness opened, as the mark in its body tells."""

    number: int
    fingerprint: str
    origin: str
    is_open: bool
    # The state in which the harness last left it. If that is not its state, a person changed it.
    left_open: bool


class Tracker:
    """Reads and writes the harness's issues on GitHub."""

    def __init__(self, github: GitHub, repository: str, label: str) -> None:
        self._github = github
        self._issues = f"/repos/{repository}/issues"
        self._label = label

    def issues(self) -> list[TrackedIssue]:
        """Oldest first. Anyone can paste a mark, so only the label or the author vouches for it."""
        # By author too, since a label can be taken off, and is dropped without push access.
        filters = ({"labels": self._label}, {"creator": self._user()})
        entries = {
            entry["number"]: entry
            for chosen in filters
            for entry in self._github.paged(self._issues, state="all", **chosen)
            if "pull_request" not in entry
        }
        return [
            TrackedIssue(number, mark[1], mark[2], entry["state"] == "open", mark[3] == "open")
            for number, entry in sorted(entries.items())
            if (mark := _MARK.search(entry.get("body") or ""))
        ]

    def was_closed_by_harness(self, issue: TrackedIssue) -> bool:
        if issue.left_open:
            return False
        # A person may have reopened it and closed it again since.
        entry = self._github.get(f"{self._issues}/{issue.number}")
        closer = _login(entry.get("closed_by"))
        return closer == _login(entry["user"]) and entry.get("state_reason") in ("completed", None)

    def open(self, fingerprint: str, origin: str, title: str, text: str) -> int:
        body = f"{_mark(fingerprint, origin, 'open')}\n\n{text}"
        fields = {"title": title, "body": body, "labels": [self._label]}
        return int(self._github.post(self._issues, fields)["number"])

    def move(self, issue: TrackedIssue, state: str, comment: str) -> None:
        """The state and the mark change in one request, so that a fault cannot part them."""
        path = f"{self._issues}/{issue.number}"
        mark = _mark(issue.fingerprint, issue.origin, state)
        # Read anew, to keep what people have written in it.
        body = _MARK.sub(mark, self._github.get(path).get("body") or "", count=1)
        reason = "completed" if state == "closed" else "reopened"
        self._github.patch(path, {"state": state, "state_reason": reason, "body": body})
        self._github.post(f"{path}/comments", {"body": comment})

    def _user(self) -> str:
        if self._github.has_token:
            try:
                return _login(self._github.get("/user"))
            except GitHubError as error:
                if error.code not in (403, 404):
                    raise
        return _WORKFLOW_USER


def _mark(fingerprint: str, origin: str, left: str) -> str:
    return f"<!-- export-harness v1 fingerprint={fingerprint} witness={origin} left={left} -->"


def _login(user: Any) -> str:
    return str(user["login"]) if user else ""
