"""What a bisect found."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from harness.analysis.changes import Change, ChangeKind
from harness.records import Record, Stack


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
    """The newest that explains one of the changes. One that names a package comes first."""
    found = (one for one in bisections if any(map(one.explains, changes)))
    return max(found, key=lambda one: (bool(one.package), one.created), default=None)
