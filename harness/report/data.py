"""`data/report.json`, which docs/report.md describes."""

from dataclasses import asdict

from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell, cell_document
from harness.analysis.status import StackStatus
from harness.analysis.verdicts import VACUOUS
from harness.records import Status
from harness.report.failures import FailurePage
from harness.report.grid import FORMAT, Document
from harness.report.model import LaneView, ReportData
from harness.report.sentences import headline, sentence


def overview(report: ReportData, failures: dict[str, FailurePage]) -> Document:
    return {
        "format": FORMAT,
        "title": report.settings.title,
        "rendered": report.rendered,
        "lanes": [_lane(lane) for lane in report.lanes],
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


def _lane(lane: LaneView) -> Document:
    latest = lane.columns[-1]
    return {
        "lane": lane.timeline.lane,
        "platform": lane.timeline.platform,
        "summary": sentence(latest),
        "tone": latest.tone,
        "quiet_after": latest.quiet_after,
        "still_failing": _cells([failure.outcome.cell for failure in latest.still_failing]),
        "stacks": [_stack(column) for column in lane.columns],
    }


def _cells(cells: list[Cell]) -> list[Document]:
    return list(map(cell_document, cells))


def _stack(status: StackStatus) -> Document:
    statuses = status.statuses.copy()
    statuses[Status.PASSED] += (vacuous := statuses.pop(VACUOUS, 0))
    return {
        "name": status.stack.name,
        "day": status.stack.day,
        "ran": status.night.ran,
        "versions": status.stack.versions,
        "statuses": +statuses,
        "vacuous": vacuous,
        "gaps": [gap.text for gap in status.gaps],
        "flaky": _cells(status.night.flaky),
        "changes": [_change(group) for group in status.night.groups],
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
