"""How far the torch pin can move."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.analysis import ChangeKind, change
from harness.analysis.groups import ChangeGroup, group_changes
from harness.analysis.lanes import public_version
from harness.records import Lane
from harness.report.model import Column, LaneView, ReportData
from harness.report.news import StackNews

_FURTHEST_BACK = 30


@dataclass(frozen=True)
class TorchCandidate:
    """A stack with a newer torch, against one with the torch that is pinned."""

    column: Column
    baseline: Column
    blockers: list[ChangeGroup]
    gaps: list[str]
    # Of the baseline's cells with a verdict.
    compared: int
    untested: int

    @property
    def ready(self) -> bool:
        return not (self.blockers or self.gaps)


@dataclass(frozen=True)
class Readiness:
    lane: LaneView
    ready: TorchCandidate | None
    # The later ones, newest first.
    blocked: list[TorchCandidate]

    @property
    def alike(self) -> list[list[TorchCandidate]]:
        """`blocked`, with neighbours that are blocked for the same reasons together."""

        def reasons(candidate: TorchCandidate) -> object:
            return candidate.gaps, {(g.fingerprint, len(g.changes)) for g in candidate.blockers}

        return [list(same) for _, same in groupby(self.blocked, reasons)]


def readiness(report: ReportData) -> Iterator[Readiness]:
    for lane in report.lanes:
        if lane.timeline.lane not in (Lane.CANARY, Lane.NIGHTLY):
            continue
        ready, blocked = None, []
        for column in reversed(lane.columns[-_FURTHEST_BACK:]):
            if baseline := _baseline(report, column):
                candidate = _judge(report, column, baseline)
                if candidate.ready:
                    ready = candidate
                    break
                blocked.append(candidate)
        if ready or blocked:
            yield Readiness(lane, ready, blocked)


def _baseline(report: ReportData, column: Column) -> Column | None:
    """The same executorch on its own torch; else the newest release; else the lane's start."""
    stack = column.stack
    pinned = [
        other
        for other in report.columns.values()
        if other.stack.lane in (Lane.RELEASE, Lane.NIGHTLY_EXECUTORCH)
        and other.stack.platform == stack.platform
        and other.night.counts
    ]
    version = public_version(stack.versions.get("executorch"))
    same = [c for c in pinned if public_version(c.stack.versions.get("executorch")) == version]
    releases = [other for other in pinned if other.stack.lane == Lane.RELEASE]
    earlier = [c for c in column.lane.columns if c.position < column.position and c.night.counts]
    return next(reversed(same or releases or earlier[:1]), None)


def _judge(report: ReportData, column: Column, baseline: Column) -> TorchCandidate:
    regressions, compared, untested = [], 0, 0
    for before in baseline.verdicts():
        if not before.counts:
            continue
        after = column.verdict(before.outcome.cell)
        if not (after and after.counts and after.outcome.info.same_series(before.outcome.info)):
            untested += 1
            continue
        compared += 1
        found = change(before.outcome, after.outcome) if after.outcome.failure else None
        if found and found.kind == ChangeKind.REGRESSION:
            regressions.append(found)
    gaps = StackNews(report, column).gaps or ([] if compared else ["no cell can be compared"])
    return TorchCandidate(
        column, baseline, group_changes(regressions, ()), gaps, compared, untested
    )
