"""What a bisect found."""

from datetime import datetime

from harness.analysis.changes import ChangeKind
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

    def ends_within(self, before: Stack, after: Stack) -> bool:
        """Whether its first changed stack comes after `before`, and no later than `after`."""
        return (
            (self.after.lane, self.after.platform) == (after.lane, after.platform)
            and (before.lane != after.lane or before.order < self.after.order)
            and self.after.order <= after.order
        )
