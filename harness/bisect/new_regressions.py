"""The confirmed regressions of one stored stack that no bisect has looked into."""

from dataclasses import dataclass
from pathlib import Path

from harness.analysis import Change, ChangeKind, Thresholds, settle_cells
from harness.analysis.commands import selecting_flow
from harness.analysis.sweep import timelines
from harness.bisect.bounds import OutcomeFilter, leading_to
from harness.bisect.driver import SearchRange
from harness.history import History
from harness.project import case_file
from harness.records import Stack
from harness.runner.collect.selection import Selection
from harness.stacks import Stacks

# One cause can break hundreds of cells, and a few of them locate it as well as all.
_CELLS_PER_CAUSE = 3


@dataclass(frozen=True)
class NewRegressions:
    """What `bisect --new` takes up."""

    # A few cells for each cause that is taken up.
    changes: list[Change]
    # Causes over the cap.
    left_out: int

    def search_range(self, stacks: Stacks) -> SearchRange:
        last = stacks.one(self.changes[0].after.stack.name, "--to")
        pins = leading_to(stacks, last)
        earlier = {found.before.stack.name for found in self.changes}
        start = next((i for i, pin in enumerate(pins) if pin.name in earlier), None)
        cells = [found.after.cell for found in self.changes]
        return SearchRange(pins[start:], open_ended=start is None, cells=cells)

    def selection(self, given: Selection, root: Path) -> Selection:
        """Only their files, since listing a generated suite takes a run on every stack."""
        outcomes = [found.after for found in self.changes]
        files = {case_file(root, outcome.info.path) for outcome in outcomes}
        paths = tuple(sorted(files)) if all(map(Path.is_file, files)) else given.paths
        flows = {selecting_flow(outcome.flow) for outcome in outcomes}
        return Selection(paths, tuple(sorted(filter(None, flows))), everything=True)


def new_regressions(
    history: History,
    stack: Stack,
    selected: OutcomeFilter,
    thresholds: Thresholds,
    most_causes: int,
) -> NewRegressions:
    """The causes that break most cells come first."""
    groups = [
        group
        for timeline in timelines(history, thresholds)
        for night in timeline.nights
        if timeline.lane == stack.lane and night.stack.key == stack.key
        for group in night.groups
        if group.kind is ChangeKind.REGRESSION and group.confirmed
    ]
    done = [found for found in history.bisections() if found.package or found.undecided]
    cells = [cell for group in groups for cell in group.cells]
    verdicts = settle_cells(history.outcomes(stack, cells=cells))

    def cost(found: Change) -> tuple[bool, float]:
        return not verdicts[found.after.cell].confirmed, found.after.metrics.total_seconds

    causes = [
        sorted(chosen, key=cost)[:_CELLS_PER_CAUSE]
        for group in groups
        if (chosen := [found for found in group.changes if selected(found.after)])
        and not any(bisection.explains(found) for bisection in done for found in chosen)
    ]
    taken = [found for cause in causes[:most_causes] for found in cause]
    return NewRegressions(taken, len(causes[most_causes:]))
