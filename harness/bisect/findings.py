"""What a bisect gives back."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from harness.analysis import Bisection, Change, compare_links, fingerprint
from harness.analysis.bisections import Commit, CommitAnswer
from harness.analysis.rows import Cell, cell_document
from harness.bisect.swaps import Blame, Side, Swapped
from harness.digests import digest
from harness.errors import ExitStatus
from harness.grouping import grouped
from harness.records import Outcome, Stack
from harness.stacks import Pin


@dataclass(frozen=True)
class Swap:
    """A mix that was tried for one cell."""

    packages: Swapped
    side: Side
    # What it gave, where that is neither side's outcome.
    remark: str = ""


@dataclass
class LocatedChange:
    """A change of one cell, and the two stacks between which it lies."""

    change: Change
    pins: tuple[Pin, Pin]
    before: Stack
    after: Stack
    # The stacks between the two -> why each could not be tested.
    untested: dict[str, str]
    # No one step passes the threshold, and `change` is measured from this earlier stack.
    since: str | None = None
    blame: Blame = field(default_factory=Blame)
    swaps: list[Swap] = field(default_factory=list)
    commits: CommitAnswer | None = None

    @property
    def cell(self) -> Cell:
        return self.change.after.cell

    @property
    def cause(self) -> Hashable:
        return self.pins, self.since, self.change.group, fingerprint(self.change.before)

    def bisection(self) -> Bisection:
        facts: dict[str, Any] = {
            **cell_document(self.cell),
            "kind": self.change.kind,
            "untested": tuple(self.untested),
            "package": self.blame.package,
            "undecided": self.blame.undecided,
        }
        if self.commits:
            facts["commits"] = self.commits
        # Finding the same again adds nothing to the history.
        id_ = digest(facts, self.before.key, self.after.key, self.change.after.info.revision)
        return Bisection(
            id=id_, created=datetime.now(UTC), before=self.before, after=self.after, **facts
        )

    def document(self) -> dict[str, Any]:
        return {
            **cell_document(self.cell),
            "kind": self.change.kind,
            "before": self.before.name,
            "after": self.after.name,
            "untested": list(self.untested),
            "package": self.blame.package,
            "undecided": self.blame.undecided,
            "fingerprint": fingerprint(self.change.subject),
            "details": self.change.details,
            "since": self.since,
            "compare": compare_links(self.before, self.after),
            **_commits_document(self.commits),
        }


@dataclass(frozen=True)
class Trail:
    """All that was seen of one cell."""

    cell: Cell
    # Stack name -> the outcome, or why there is no verdict, as `summary[: detail]`. Oldest first.
    seen: dict[str, Outcome | str]
    # The stack on which its runs disagree.
    flaky_on: str | None = None

    @property
    def tested(self) -> dict[str, Outcome]:
        return {name: found for name, found in self.seen.items() if isinstance(found, Outcome)}


@dataclass
class BisectResult:
    """All that a bisect found."""

    findings: list[LocatedChange] = field(default_factory=list)
    trails: list[Trail] = field(default_factory=list)
    # The names of all stacks in the range, oldest first.
    stacks: list[str] = field(default_factory=list)
    stacks_run: int = 0
    swaps_run: int = 0
    commits_run: int = 0
    status: ExitStatus = ExitStatus.OK
    # Why the status is not OK, and whatever else concerns the whole search.
    notes: list[str] = field(default_factory=list)

    @property
    def unchanged(self) -> list[Trail]:
        changed = {finding.cell for finding in self.findings}
        return [
            trail
            for trail in self.trails
            if trail.cell not in changed and not trail.flaky_on and len(trail.tested) > 1
        ]

    @property
    def untestable(self) -> list[Trail]:
        return [trail for trail in self.trails if not trail.flaky_on and len(trail.tested) < 2]

    def document(self) -> dict[str, Any]:
        flaky = [trail for trail in self.trails if trail.flaky_on]
        return {
            "changes": [finding.document() for finding in self.findings],
            "stacks_run": self.stacks_run,
            "swaps_run": self.swaps_run,
            "commits_run": self.commits_run,
            "flaky": [cell_document(trail.cell) | {"stack": trail.flaky_on} for trail in flaky],
            "unchanged": [
                cell_document(t.cell) | {"tested": list(t.tested)} for t in self.unchanged
            ],
            "untestable": [cell_document(trail.cell) for trail in self.untestable],
            "notes": self.notes,
        }


def by_cause(findings: Iterable[LocatedChange]) -> list[list[LocatedChange]]:
    return list(grouped(findings, lambda finding: finding.cause).values())


def _commits_document(answer: CommitAnswer | None) -> dict[str, Any]:
    if answer is None:
        return {"commit": None, "suspects": [], "commit_search": None}

    def described(commit: Commit) -> dict[str, Any]:
        pages = {"pull_request": commit.pull_request, "url": answer.url(commit)}
        return {"sha": commit.sha, "title": commit.title, "files": commit.files, **pages}

    facts = ("package", "verdict", "first", "last", "count", "carrier", "is_undone")
    return {
        "commit": answer.commit and described(answer.commit),
        "suspects": list(map(described, answer.suspects)),
        "commit_search": {name: getattr(answer, name) for name in facts},
    }
