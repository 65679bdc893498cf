"""Pass rates along a lane."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import floor

from harness.analysis.old_files import parse_flow
from harness.analysis.status import judged
from harness.records import Status
from harness.report.charts import Chart, Series, area, chart
from harness.report.model import LaneView
from harness.report.words import percent

_MOST_STACKS = 180


@dataclass(frozen=True)
class Rate:
    chart: Chart
    # The newest stack on which the flow has a verdict, and the flow's cells there.
    stack_name: str
    statuses: Counter[str]
    # Cells with a verdict on each stack, and their outline.
    denominators: list[int]
    outline: str


def rates(lane: LaneView) -> Iterator[Rate]:
    nights = lane.timeline.nights[-_MOST_STACKS:]
    stacks = [night.stack for night in nights]
    flows: dict[str, list[Counter[str]]] = defaultdict(lambda: [Counter() for _ in nights])
    for index, night in enumerate(nights):
        for (flow, status), count in night.cell_counts.items():
            flows["old files" if parse_flow(flow) else flow][index][status] += count
    for flow, counts in sorted(flows.items()):
        totals = [judged(statuses) for statuses in counts]
        ran = [index for index, total in enumerate(totals) if total]
        series = [
            Series(status, style, [(i, i, counts[i][status] / totals[i]) for i in ran])
            for style, status in enumerate((Status.PASSED, Status.LOWERED))
            if any(statuses[status] for statuses in counts)
            or (status == Status.PASSED and not any(own[Status.LOWERED] for own in counts))
        ]
        if drawn := chart(flow, stacks, series, percent, bottom=_bottom(series), top=1):
            outline = area([(i, i, total) for i, total in enumerate(totals)], len(stacks))
            yield Rate(drawn, stacks[ran[-1]].name, counts[ran[-1]], totals, outline)


def _bottom(series: list[Series]) -> float:
    """High enough that a few cells among thousands show, and clear of the shaded third."""
    lowest = min((level[2] for one in series for level in one.levels), default=0)
    return max(0, floor((lowest - (1 - lowest) / 2 - 0.01) * 10) / 10)
