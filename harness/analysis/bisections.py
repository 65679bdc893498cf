"""What a bisect found."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

from harness.analysis.changes import Change, ChangeKind
from harness.packages import REPOSITORIES
from harness.records import Record, Stack
from harness.text import counted


class Commit(Record, frozen=True):
    # `worktree` for uncommitted edits.
    sha: str
    title: str
    # The few that fit the change best.
    files: tuple[str, ...] = ()

    @property
    def pull_request(self) -> int | None:
        """As GitHub writes it into the title of a merge."""
        found = re.search(r"^Merge pull request #(\d{1,9})|\(#(\d{1,9})\)\s*$", self.title)
        return int(found[1] or found[2]) if found else None


class CommitVerdict(StrEnum):
    # One commit's Python brings the change.
    COMMIT = "commit"
    # The Python of a range brings it, and the commits inside cannot be tested.
    RANGE = "range"
    # The outcome follows the wheel, whichever Python it gets.
    NATIVE = "native"
    # No one wheel runs the Python of both sides.
    UNKNOWN = "unknown"


class CommitAnswer(Record, frozen=True, kw_only=True):
    """How far a change was traced among one package's commits."""

    package: str
    verdict: CommitVerdict
    # The change comes after `first`, and no later than `last`, among `count` commits.
    first: str
    last: str
    count: int
    # The stack whose native files showed the change with the Python of `first` and `last`.
    carrier: str = ""
    commit: Commit | None = None
    # The older build has `commit` from its release branch, and the newer one lacks it.
    is_undone: bool = False
    # Without a commit: untested guesses, likeliest first.
    suspects: tuple[Commit, ...] = ()

    @property
    def gist(self) -> tuple[object, ...]:
        """Equal for answers that name the same commits."""
        return self.verdict, self.first, self.last, *(commit.sha for commit in self.suspects)

    def caveat(self, blamed: str | None) -> str:
        """Why no one commit is named. `blamed` is the package that the mixes named."""
        among = counted(self.count, "commit")
        if self.verdict is CommitVerdict.RANGE:
            return f"one of {among}; those between cannot be tested"
        if self.verdict is CommitVerdict.UNKNOWN:
            return f"unknown, since no one wheel runs the Python on both sides of {among}"
        other = "" if blamed == self.package else ", or in another package"
        return (
            "not named. The outcome follows the wheel, whichever Python it gets, "
            f"so the change is in the native code of {among}{other}"
        )

    def url(self, commit: Commit) -> str | None:
        """Upstream's page for its pull request, or else for the commit."""
        if self.package not in REPOSITORIES or not re.fullmatch("[0-9a-f]{40}", commit.sha):
            return None
        page = f"pull/{commit.pull_request}" if commit.pull_request else f"commit/{commit.sha}"
        return f"https://github.com/{REPOSITORIES[self.package]}/{page}"


class Bisection(Record, frozen=True, kw_only=True):
    """One boundary in one cell's history."""

    id: str
    created: datetime
    case: str
    flow: str
    kind: ChangeKind
    before: Stack
    after: Stack
    # Names of the stacks between the two that could not be tested.
    untested: tuple[str, ...] = ()
    # The package to blame, or those among which no swap could decide.
    package: str | None = None
    undecided: tuple[str, ...] = ()
    commits: CommitAnswer | None = None

    def explains(self, change: Change) -> bool:
        """Whether it found this change: the same cell and kind, between the change's stacks."""
        before, after = change.before.stack, change.after.stack
        return (
            (self.case, self.flow, self.kind) == (*change.after.cell, change.kind)
            and (self.after.lane, self.after.platform) == (after.lane, after.platform)
            and (before.lane != after.lane or before.order < self.after.order)
            and self.after.order <= after.order
        )


def bisection_for(changes: Sequence[Change], bisections: Iterable[Bisection]) -> Bisection | None:
    """The fullest of those that explain one of the changes."""
    found = [one for one in bisections if any(map(one.explains, changes))]
    return fullest(found) if found else None


def fullest(bisections: Iterable[Bisection]) -> Bisection:
    """The one that got furthest, to a package and then to commits; among equals, the newest."""
    return max(bisections, key=lambda one: (bool(one.package), bool(one.commits), one.created))
