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
