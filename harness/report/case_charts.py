"""The charts of one case's metrics along a lane."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from math import nan

from harness.analysis.metrics import delegated_share
from harness.analysis.moves import MetricMove
from harness.analysis.tracks import ResultSpan, Track
from harness.records import Metrics, Stack, Stage
from harness.report import words
from harness.report.charts import Chart, Level, Series, chart
from harness.report.model import RECENT, ReportData
from harness.text import size

# Times are noisy, so a long lane's older ones are sampled.
_OLDER_TIMES = 40
_STAGE_GROUPS = {
    "export": (Stage.QUANTIZE, Stage.EXPORT, Stage.COMPILE),
    "lower": (Stage.LOWER,),
    "serialize": (Stage.SERIALIZE,),
    "load and run": (Stage.LOAD, Stage.RUN),
}


def case_charts(
    report: ReportData, stacks: list[Stack], tracks: dict[int, Track], steps: list[MetricMove]
) -> list[Chart]:
    """Those that have something to draw. A track's key is the style of its lines."""
    stages = _stage_charts(report, stacks, list(tracks.values()), steps)
    return list(filter(None, [*_metric_charts(stacks, tracks, steps), *stages]))


def _metric_charts(
    stacks: list[Stack], tracks: dict[int, Track], steps: list[MetricMove]
) -> Iterator[Chart | None]:
    def series(metric: str, levels: Callable[[Track], list[Level]]) -> Iterator[Series]:
        for style, track in tracks.items():
            yield Series(track.cell[1], style, levels(track), _marked(stacks, steps, track, metric))

    def of_spans(metric: str, read: Callable[[Metrics], float | None]) -> Iterator[Series]:
        return series(metric, lambda track: _span_levels(parts[track.cell], read))

    parts = {track.cell: list(track.stretches()) for track in tracks.values()}
    yield chart(".pte size", stacks, of_spans("pte_size", lambda m: m.pte_size), size)
    memory = of_spans("planned_memory", lambda metrics: metrics.planned_memory)
    yield chart("Planned memory", stacks, memory, size)
    share = of_spans("delegated", delegated_share)
    yield chart("Delegated share of nodes", stacks, share, words.percent, top=1)
    yield chart("SQNR", stacks, of_spans("sqnr", lambda m: m.sqnr), words.decibels)
    against_float = of_spans("float_sqnr", lambda metrics: metrics.float_sqnr)
    yield chart("SQNR against float", stacks, against_float, words.decibels)
    errors = series("max_error", _error_levels)
    yield chart("Largest error (log scale)", stacks, errors, words.number, logarithmic=True)
    yield chart("Total time", stacks, series("seconds", _time_levels), words.seconds)


def _marked(
    stacks: list[Stack], steps: list[MetricMove], track: Track, metric: str, start: int = 0
) -> dict[int, str]:
    return {
        step.position - start: f"{stacks[step.position].name}: {step.text}"
        for step in steps
        if (step.flow, step.metric) == (track.cell[1], metric) and step.position >= start
    }


def _span_levels(
    parts: list[tuple[int, int, ResultSpan]], read: Callable[[Metrics], float | None]
) -> list[Level]:
    levels = ((first, last, read(span.verdict.outcome.metrics)) for first, last, span in parts)
    return [(first, last, value) for first, last, value in levels if value is not None]


def _error_levels(track: Track) -> list[Level]:
    levels, first = [], 0
    # Compared as bits, since NaN stands for "unknown" and equals nothing.
    for _, same in groupby(memoryview(track.max_error).cast("B").cast("I")):
        count = len(list(same))
        levels.append((first, first + count - 1, track.max_error[first]))
        first += count
    return levels


def _time_levels(track: Track) -> list[Level]:
    stacks = len(track.seconds)
    older = max(0, stacks - RECENT)
    starts = [*range(0, older, older // _OLDER_TIMES + 1), *range(older, stacks + 1)]
    return [(first, end - 1, track.seconds[first] or nan) for first, end in pairwise(starts)]


def _stage_charts(
    report: ReportData, stacks: list[Stack], tracks: list[Track], steps: list[MetricMove]
) -> Iterator[Chart | None]:
    recent = stacks[-RECENT:]
    for track in tracks:
        times = [report.stage_seconds[stack.key].get(track.cell) for stack in recent]
        series = [
            Series(name, style, levels)
            for style, (name, stages) in enumerate(_STAGE_GROUPS.items())
            if (levels := _stage_levels(times, stages))
        ]
        if series and (
            marked := _marked(stacks, steps, track, "seconds", len(stacks) - len(recent))
        ):
            max(series, key=lambda one: one.levels[-1][2]).steps.update(marked)
        yield chart(f"Stage times, {track.cell[1]}", recent, series, words.seconds)


def _stage_levels(times: list[dict[str, float] | None], stages: tuple[Stage, ...]) -> list[Level]:
    return [
        (index, index, sum(spent))
        for index, seconds in enumerate(times)
        if seconds and (spent := [seconds[stage] for stage in stages if stage in seconds])
    ]
