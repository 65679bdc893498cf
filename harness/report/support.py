"""Operators by flow and release, and old files by runtime."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from packaging.version import Version

from harness.analysis import Verdict, fingerprint, signature
from harness.analysis.old_files import OUTSIDE_PROMISE, parse_flow
from harness.records import Lane, Outcome, Status
from harness.report.model import Column, ReportData

_MOST_RELEASES = 20


@dataclass
class SupportCount:
    """The cells of one stack that tell something about one operator, or one release's files."""

    statuses: Counter[Status] = field(default_factory=Counter)
    # Working cells that have the operator on the delegate, and off it.
    delegated: int = 0
    undelegated: int = 0
    failures: list[Outcome] = field(default_factory=list)
    promised: bool = True

    def add(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        if outcome.failure:
            self.failures.append(outcome)

    @property
    def fingerprint(self) -> str | None:
        """Of the widest failure."""
        return Counter(map(fingerprint, self.failures)).most_common(1)[0][0]


# Flow -> row -> the stack's key -> its tally.
Tables = dict[str, dict[str, dict[str, SupportCount]]]


def support_columns(report: ReportData) -> list[list[Column]]:
    """The releases, and the newest stack with results of each other lane."""
    groups = []
    for lane in report.lanes:
        ran = [column for column in lane.columns if column.night.counts]
        groups.append(ran[-_MOST_RELEASES if lane.timeline.lane == Lane.RELEASE else -1 :])
    return list(filter(None, groups))


def operator_tables(groups: list[list[Column]]) -> Tables:
    tables = _tables()
    judged = [(key, o) for key, o in _judged(groups) if not parse_flow(o.flow)]
    used: dict[str, set[str]] = defaultdict(set)
    for _, outcome in judged:
        used[outcome.case].update(outcome.metrics.delegated, outcome.metrics.undelegated)
    for key, outcome in judged:
        metrics = outcome.metrics
        if not outcome.failure:
            for operator in metrics.delegated | metrics.undelegated:
                tally = tables[outcome.flow][operator][key]
                tally.add(outcome)
                tally.delegated += operator in metrics.delegated
                tally.undelegated += operator in metrics.undelegated
        elif blamed := _blamed(outcome, used[outcome.case]):
            tables[outcome.flow][blamed][key].add(outcome)
    return {flow: dict(sorted(rows.items())) for flow, rows in sorted(tables.items())}


def old_file_tables(groups: list[list[Column]]) -> Tables:
    tables = _tables()
    for key, outcome in _judged(groups):
        if made := parse_flow(outcome.flow):
            tally = tables[made[0]][made[1]][key]
            tally.add(outcome)
            tally.promised = OUTSIDE_PROMISE not in outcome.info.tags
    return {
        flow: dict(sorted(rows.items(), key=lambda row: Version(row[0])))
        for flow, rows in sorted(tables.items())
    }


def _tables() -> Tables:
    return defaultdict(lambda: defaultdict(lambda: defaultdict(SupportCount)))


def _judged(groups: list[list[Column]]) -> list[tuple[str, Outcome]]:
    return [
        (column.stack.key, verdict.outcome)
        for columns in groups
        for column in columns
        for verdict in filter(_is_about_the_stack, column.verdicts())
    ]


def _is_about_the_stack(verdict: Verdict) -> bool:
    return not verdict.flaky and verdict.outcome.status not in (Status.SKIPPED, Status.ERROR)


def _blamed(outcome: Outcome, used: set[str]) -> str | None:
    """The one operator that the failure names, or else the only one that the case has."""
    found = signature(outcome)
    named = found.operator.split("+") if found and found.operator else list(used)
    if len(named) != 1:
        return None
    # coremltools names operators without their namespace.
    return named[0] if "." in named[0] else f"aten.{named[0]}"
