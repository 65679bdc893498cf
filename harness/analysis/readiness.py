"""How far the torch pin of the current executorch can move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from packaging.version import Version

from harness.analysis.changes import ChangeKind
from harness.analysis.coverage import Gap
from harness.analysis.groups import ChangeGroup, group_changes
from harness.analysis.lanes import public_version
from harness.analysis.pairs import Compared, compare_cell
from harness.analysis.status import StackStatus
from harness.records import Lane, Stack
from harness.text import counted

_FURTHEST_BACK = 30


@dataclass(frozen=True)
class TorchCandidate:
    """A stack with a newer torch, against one with the torch that is pinned."""

    stack: Stack
    baseline: Stack
    regressions: list[ChangeGroup]
    gaps: list[Gap]
    compared: int

    @property
    def only_torch_differs(self) -> bool:
        return _executorch(self.stack) == _executorch(self.baseline)

    @property
    def ready(self) -> bool:
        return not (self.regressions or self.gaps)

    @property
    def blocked(self) -> bool:
        """Otherwise a candidate that is not ready lacks evidence: the fault may be executorch's."""
        return bool(self.regressions) and self.only_torch_differs


@dataclass(frozen=True)
class Readiness:
    """The newest torch of one lane that is ready, and what holds back the later ones."""

    ready: TorchCandidate | None
    # Newest first.
    later: list[TorchCandidate]

    @property
    def alike(self) -> list[list[TorchCandidate]]:
        """`later`, with neighbours that are held back for the same reasons together."""

        def reasons(candidate: TorchCandidate) -> object:
            causes = {(group.fingerprint, len(group.changes)) for group in candidate.regressions}
            return candidate.gaps, candidate.blocked, causes

        return [list(same) for _, same in groupby(self.later, reasons)]


def readiness(lanes: Sequence[Sequence[StackStatus]]) -> Iterator[Readiness]:
    """`lanes` hold each lane's own stacks, oldest first."""
    for lane in lanes:
        newest = lane[-1].stack
        if newest.lane not in (Lane.CANARY, Lane.NIGHTLY):
            continue
        pinned = [
            status
            for other in lanes
            for status in other
            if status.stack.lane in (Lane.RELEASE, Lane.NIGHTLY_EXECUTORCH)
            and status.stack.platform == newest.platform
            and status.statuses
        ]
        ready, later = None, []
        for status in reversed(_of_current_executorch(lane, pinned)[-_FURTHEST_BACK:]):
            if baseline := _baseline(status, pinned, lane):
                candidate = _judge(status, baseline)
                if candidate.ready:
                    ready = candidate
                    break
                later.append(candidate)
        if ready or later:
            yield Readiness(ready, later)


def _executorch(stack: Stack) -> Version:
    return public_version(stack.versions.get("executorch")) or Version("0")


def _of_current_executorch(
    lane: Sequence[StackStatus], pinned: list[StackStatus]
) -> list[StackStatus]:
    releases = [status for status in pinned if status.stack.lane == Lane.RELEASE]
    current = max(_executorch(status.stack).release for status in (*lane, *releases))
    return [status for status in lane if _executorch(status.stack).release == current]


def _baseline(
    status: StackStatus, pinned: list[StackStatus], lane: Sequence[StackStatus]
) -> StackStatus | None:
    """The newest executorch up to the stack's own, on its own torch; else the lane's start."""
    older = [one for one in pinned if _executorch(one.stack) <= _executorch(status.stack)]
    start = next((one for one in lane if one.statuses and one.index < status.index), None)
    return max(reversed(older), key=lambda one: _executorch(one.stack), default=start)


def _judge(status: StackStatus, baseline: StackStatus) -> TorchCandidate:
    # To be compared: what has evidence in the baseline's lane, and whatever fails on this stack.
    wanted = {failure.outcome.cell for failure in status.failing if not failure.accepted}
    for cell, track in baseline.timeline.tracks.items():
        if (last := track.evidence_at(baseline.index)) and (
            status.span(cell) or not status.night.coverage.would_have_run(last.verdict.outcome)
        ):
            wanted.add(cell)
    regressions, unknown = [], []
    for cell in sorted(wanted):
        old, new = baseline.span(cell), status.span(cell)
        if old and new and old.counts and old.facts == new.facts:
            continue
        found = old and new and compare_cell(old.runs, new.runs, status.timeline.thresholds)
        if not isinstance(found, Compared):
            unknown.append(cell)
        elif found.change and found.change.kind == ChangeKind.REGRESSION:
            regressions.append(found.change)
    gaps = list(status.gaps)
    if unknown and status.statuses:
        gaps.append(Gap(f"{counted(len(unknown), 'cell')} not compared", cells=unknown))
    elif not (wanted or gaps):
        gaps.append(Gap("no cell can be compared"))
    groups = group_changes(regressions, ())
    return TorchCandidate(status.stack, baseline.stack, groups, gaps, len(wanted) - len(unknown))
