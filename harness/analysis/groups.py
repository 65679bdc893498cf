"""Changes that have one cause."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness.analysis.changes import Change, ChangeKind
from harness.analysis.fingerprints import fingerprint
from harness.analysis.rows import Cell
from harness.grouping import grouped
from harness.records import Outcome, Stack


@dataclass(frozen=True)
class ChangeGroup:
    """The changes between two stacks that have one cause."""

    changes: tuple[Change, ...]
    # A fresh process showed the change in at least one of the cells.
    confirmed: bool

    @property
    def kind(self) -> ChangeKind:
        return self.changes[0].kind

    @property
    def example(self) -> Outcome:
        """An outcome with the failure that came or went."""
        return self.changes[0].subject

    @property
    def fingerprint(self) -> str | None:
        """None for a metric."""
        return fingerprint(self.example)

    @property
    def cells(self) -> list[Cell]:
        return [change.after.cell for change in self.changes]

    @property
    def before(self) -> Stack:
        """For a regression, the last stack on which any of the cells was good."""
        return self.by_before[0][0].before.stack

    @property
    def by_before(self) -> list[list[Change]]:
        """By the stack of the earlier side, newest first. A cell that missed a night goes back."""
        found = defaultdict(list)
        for change in self.changes:
            stack = change.before.stack
            found[stack.lane == self.after.lane, stack.order, stack.key].append(change)
        return [found[key] for key in sorted(found, reverse=True)]

    @property
    def after(self) -> Stack:
        """For a regression, the first bad stack."""
        return self.changes[0].after.stack


def group_changes(changes: Iterable[Change], confirmed: Collection[Cell]) -> list[ChangeGroup]:
    in_order = sorted(changes, key=lambda change: change.after.cell)
    groups = [
        ChangeGroup(tuple(same), any(change.after.cell in confirmed for change in same))
        for same in grouped(in_order, lambda change: change.group).values()
    ]
    return ranked(groups)


def ranked(groups: Iterable[ChangeGroup]) -> list[ChangeGroup]:
    """Regressions first, and the widest of each kind first."""
    return sorted(groups, key=lambda g: (list(ChangeKind).index(g.kind), -len(g.changes)))
