"""Every change in a cell's metrics along a lane, in either direction and of any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from harness.analysis.metrics import Thresholds, metric_regressions
from harness.analysis.tracks import Track
from harness.records import Metrics, Outcome, Status

# Metric -> its name, and how a value is written.
_NUMBERS = {
    "pte_size": (".pte size", "{:,} bytes"),
    "planned_memory": ("planned memory", "{:,} bytes"),
    "partitions": ("partitions", "{}"),
    "sqnr": ("SQNR", "{:.0f} dB"),
    "float_sqnr": ("SQNR against float", "{:.1f} dB"),
}


@dataclass(frozen=True)
class MetricMove:
    """A value that differs from the last one known, or operators that changed sides."""

    flow: str
    # The stack's index.
    position: int
    metric: str
    text: str
    # It is beyond the thresholds, and for the worse.
    worse: bool


def moves(track: Track, thresholds: Thresholds) -> Iterator[MetricMove]:
    # A program that gives a wrong result has a size and operators too, and they may be the reason.
    runs = [
        (span.first, replace(span.verdict.outcome, status=Status.LOWERED))
        for span in track.evidence
    ]
    if runs[1:]:
        yield from _numbers(runs, thresholds)
        yield from _operators(runs)


def _numbers(runs: list[tuple[int, Outcome]], thresholds: Thresholds) -> Iterator[MetricMove]:
    of_flow = {name: (name, "{:,.10g}") for _, run in runs for name in run.metrics.of_flow}
    for metric, (name, form) in (of_flow | _NUMBERS).items():
        known = [(i, run, v) for i, run in runs if (v := _value(run.metrics, metric)) is not None]
        for (_, before, was), (position, after, now) in pairwise(known):
            if form.format(was) != form.format(now):
                verb = "grew" if now > was else "fell"
                text = f"{name} {verb} from {form.format(was).split()[0]} to {form.format(now)}"
                if was and form.endswith("bytes"):
                    text += f" ({now / was - 1:+.1%})"
                if not before.info.same_series(after.info):
                    text += ", with an edit to the case"
                worse = any(
                    r.metric == metric for r in metric_regressions(before, after, thresholds)
                )
                yield MetricMove(after.flow, position, metric, text, worse)


def _value(metrics: Metrics, metric: str) -> float | None:
    return getattr(metrics, metric) if metric in _NUMBERS else metrics.of_flow.get(metric)


def _operators(runs: list[tuple[int, Outcome]]) -> Iterator[MetricMove]:
    lowered = [(i, run) for i, run in runs if run.metrics.delegated or run.metrics.undelegated]
    for (_, before), (position, after) in pairwise(lowered):
        # With the two sides swapped, the same test finds the operators that joined.
        for verb, pair in (("left", (before, after)), ("joined", (after, before))):
            if moved := [name for one in metric_regressions(*pair) for name in one.operators]:
                text = f"{', '.join(moved)} {verb} the delegate"
                yield MetricMove(after.flow, position, "delegated", text, verb == "left")
