"""The site's JSON. docs/report.md describes both documents."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from harness.analysis import ChangeKind, explain, reading
from harness.analysis.changes import PROGRESS, got_past
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.analysis.verdicts import Verdict
from harness.records import CaseInfo, Stage
from harness.report.failures import FailurePage
from harness.report.marks import Mark, mark_of, stretches_run
from harness.report.model import Column, ReportData, stack_id
from harness.report.news import StackNews, headline
from harness.report.words import short_name, slug

FORMAT = 1
Document = dict[str, Any]


def overview(
    report: ReportData, news: list[StackNews], failures: dict[str, FailurePage]
) -> Document:
    return {
        "format": FORMAT,
        "title": report.settings.title,
        "rendered": report.rendered,
        "lanes": [
            {
                "lane": latest.column.lane.timeline.lane,
                "platform": latest.stack.platform,
                "summary": latest.sentence,
                "still_failing": _cells([outcome.cell for outcome in latest.still_failing]),
                "stacks": [
                    _stack(StackNews(report, column)) for column in latest.column.lane.columns
                ],
            }
            for latest in news
        ],
        "failures": [
            {
                "fingerprint": page.fingerprint,
                **asdict(page.why),
                "accepted": page.known is not None,
                "open_cells": page.open_cells,
                "cells": _cells(page.cells),
            }
            for page in failures.values()
        ],
    }


def _cells(cells: list[Cell]) -> list[Document]:
    return [{"case": case, "flow": flow} for case, flow in cells]


def _stack(news: StackNews) -> Document:
    return {
        "name": news.stack.name,
        "day": news.stack.day,
        "ran": news.ran_at,
        "versions": news.stack.versions,
        "statuses": news.statuses,
        "gaps": news.gaps,
        "flaky": _cells(news.night.flaky),
        "changes": [_change(group) for group in news.night.groups],
    }


def _change(group: ChangeGroup) -> Document:
    return {
        "kind": group.kind,
        "fingerprint": group.fingerprint,
        "cause": headline(group),
        "before": group.before.name,
        "confirmed": group.confirmed,
        "cells": _cells(group.cells),
    }


def grid(report: ReportData) -> Document:
    """Run-length coded, so that its size follows the changes rather than the stacks."""
    columns = list(report.columns.values())
    changes: dict[Cell, dict[int, str]] = defaultdict(dict)
    for number, column in enumerate(columns):
        for group in column.night.groups:
            for cell in group.cells:
                changes[cell][number] = group.kind
    states = _States()
    rows = [_row(report, cell, states) | {"changes": changes[cell]} for cell in report.cells]
    return {
        "format": FORMAT,
        "stacks": [_column(report, column) for column in columns],
        "kinds": {kind: kind.noun for kind in ChangeKind},
        "states": states.documents,
        "rows": rows,
    }


def _column(report: ReportData, column: Column) -> Document:
    stack = column.stack
    return {
        "id": stack_id(stack),
        "name": stack.name,
        "short": short_name(stack),
        "lane": stack.lane or "other",
        "group": column.lane.name,
        "platform": stack.platform,
        "ran": bool(column.night.counts),
        "gaps": StackNews(report, column).gaps,
    }


class _States:
    def __init__(self) -> None:
        self.documents: list[Document] = []
        self._numbers: dict[tuple[Mark, str], int] = {}

    def number(self, verdict: Verdict) -> int:
        mark, outcome = mark_of(verdict), verdict.outcome
        says = "nothing" if verdict.flaky else reading(outcome).name.lower()
        if (mark, says) not in self._numbers:
            self._numbers[mark, says] = len(self.documents)
            self.documents.append(
                {
                    **mark._asdict(),
                    "label": mark.label,
                    "short": mark.short,
                    "cause": explain(outcome).cause,
                    "reading": says,
                    "progress": PROGRESS[outcome.stage],
                    "loaded": got_past(outcome, Stage.LOAD)
                    if outcome.status.is_success
                    else outcome.stage in (Stage.LOAD, Stage.RUN, Stage.COMPARE),
                }
            )
        return self._numbers[mark, says]


def _row(report: ReportData, cell: Cell, states: _States) -> Document:
    runs: list[list[int]] = []
    series: list[CaseInfo] = []
    tags: dict[str, None] = {}
    offset = 0
    for lane in report.lanes:
        start, track, seen = lane.indexes.start, lane.timeline.tracks.get(cell), None
        for first, last, span in stretches_run(track, start) if track else ():
            if span is not seen:
                seen, info = span, span.verdict.outcome.info
                tags |= dict.fromkeys(info.tags)
                result = [states.number(span.verdict), _series(series, info)]
            first, last = first - start + offset, last - start + offset
            if runs and runs[-1][1:] == [first - 1, *result]:
                runs[-1][1] = last
            else:
                runs.append([first, last, *result])
        offset += len(lane.indexes)
    case, flow = cell
    return {"case": case, "flow": flow, "page": slug(case), "tags": list(tags), "runs": runs}


def _series(known: list[CaseInfo], info: CaseInfo) -> int:
    for number, other in enumerate(known):
        if other.same_series(info):
            # A run that failed early read fewer files, and would match any later version.
            known[number] = max(other, info, key=lambda one: len(one.files))
            return number
    known.append(info)
    return len(known) - 1
