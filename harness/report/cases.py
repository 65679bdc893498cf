"""One case along each lane."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.analysis import Verdict
from harness.analysis.moves import MetricMove, moves
from harness.analysis.rows import Cell
from harness.analysis.timings import TimingStep
from harness.analysis.tracks import Track
from harness.records import CaseInfo, Outcome, Stack
from harness.report import words
from harness.report.case_charts import case_charts
from harness.report.charts import Chart
from harness.report.marks import Mark, mark_of
from harness.report.model import LaneView, ReportData


@dataclass
class Stretch:
    """Neighbouring stacks with one result."""

    first: Stack
    last: Stack
    mark: Mark
    outcome: Outcome
    edited: bool


@dataclass(frozen=True)
class LatestResult:
    """A cell's result on the last stack of a lane that ran it."""

    stack: Stack
    verdict: Verdict
    seconds: float
    max_error: float


@dataclass(frozen=True)
class CaseLane:
    """The section of a case's page for one lane."""

    lane: LaneView
    latest: list[LatestResult]
    # By flow, newest first.
    stretches: dict[str, list[Stretch]]
    steps: list[MetricMove]
    charts: list[Chart]


@dataclass(frozen=True)
class CasePage:
    name: str
    info: CaseInfo
    cells: list[Cell]
    lanes: list[CaseLane]


def case_pages(report: ReportData) -> Iterator[CasePage]:
    slowdowns: dict[tuple[LaneView, Cell], list[TimingStep]] = defaultdict(list)
    for lane in report.lanes:
        for step in lane.timeline.timing_steps:
            slowdowns[lane, step.cell].append(step)
    for name, same in groupby(report.cells, key=lambda cell: cell[0]):
        cells, lanes = list(same), []
        for lane in report.lanes:
            found = filter(None, map(lane.timeline.tracks.get, cells))
            if tracks := [track for track in found if track.spans[-1].last in lane.indexes]:
                slower = [
                    step for track in tracks for step in slowdowns.get((lane, track.cell), ())
                ]
                lanes.append(_case_lane(report, lane, tracks, slower, cells))
        outcomes = (latest.verdict.outcome for lane in lanes for latest in lane.latest)
        yield CasePage(name, max(outcomes, key=lambda one: one.created).info, cells, lanes)


def _case_lane(
    report: ReportData,
    lane: LaneView,
    tracks: list[Track],
    slower: list[TimingStep],
    cells: list[Cell],
) -> CaseLane:
    stacks = lane.timeline.stacks
    steps = [
        step for track in tracks if lane.timeline.lane for step in moves(track, report.thresholds)
    ]
    for one in slower:
        text = f"slowed from {words.seconds(one.was)} to {words.seconds(one.now)}"
        steps.append(MetricMove(one.cell[1], stacks.index(one.after), "seconds", text, worse=True))
    steps.sort(key=lambda step: -step.position)
    has_trend = lane.timeline.lane and any(track.ran.count(1) > 1 for track in tracks)
    styled = {cells.index(track.cell): track for track in tracks}
    return CaseLane(
        lane,
        [_latest(stacks, track) for track in tracks],
        {track.cell[1]: _stretches(lane, track) for track in tracks},
        steps,
        case_charts(report, stacks, styled, steps) if has_trend else [],
    )


def _latest(stacks: list[Stack], track: Track) -> LatestResult:
    span = track.spans[-1]
    return LatestResult(
        stacks[span.last], span.verdict, track.seconds[span.last], track.max_error[span.last]
    )


def _stretches(lane: LaneView, track: Track) -> list[Stretch]:
    found: list[Stretch] = []
    stacks = lane.timeline.stacks
    for span in track.spans:
        outcome, mark = span.verdict.outcome, mark_of(span.verdict)
        edited = bool(found) and not found[-1].outcome.info.same_series(outcome.info)
        if found and found[-1].mark == mark and not edited:
            found[-1].last, found[-1].outcome = stacks[span.last], outcome
        else:
            found.append(Stretch(stacks[span.first], stacks[span.last], mark, outcome, edited))
    return found[::-1]
