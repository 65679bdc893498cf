"""Every file of the site."""

import re
from collections.abc import Iterator
from importlib.resources import files as resources

import msgspec

from harness.analysis import support
from harness.analysis.readiness import readiness
from harness.analysis.status import StackStatus
from harness.digests import digest
from harness.records import Lane
from harness.report import data, feed, grid
from harness.report.cases import case_pages
from harness.report.failures import failure_pages
from harness.report.model import ReportData, stack_id
from harness.report.rates import rates
from harness.report.rendering import Renderer
from harness.report.sentences import badge
from harness.report.words import slug

# The front page holds the grid of a history that is no larger than this.
_MOST_FRONT_ROWS, _MOST_FRONT_MARKS = 250, 1200
# A longer file, which many cases share as a rule, has a page of its own.
_LONGEST_INLINE_SOURCE = 8000
_MOST_RELEASES = 20
_NOT_XML = re.compile(b"\xef\xbf[\xbe\xbf]")

SiteFile = tuple[str, bytes]


def files(report: ReportData) -> Iterator[SiteFile]:
    """Relative names and contents. The front page is last, so that its links never dangle."""
    failures = failure_pages(report)
    columns = _support_columns(report)
    shown = [status for lane in columns for status in lane]
    operators, old_files = support.operator_tables(shown), support.old_file_tables(shown)
    page = Renderer(report).page

    for asset in resources(__package__).joinpath("static").iterdir():
        yield f"static/{asset.name}", asset.read_bytes()
    sources = set()
    for case in case_pages(report):
        source = case.info.source
        apart = f"source/{digest(source)}.html" if len(source) > _LONGEST_INLINE_SOURCE else ""
        if apart and apart not in sources:
            sources.add(apart)
            yield page(apart, "source.html", info=case.info)
        groups = report.recent(own.lane for own in case.lanes)
        yield page(
            f"case/{slug(case.name)}.html", "case.html", case=case, groups=groups, apart=apart
        )
    for cause, failure in failures.items():
        yield page(f"failure/{cause}.html", "failure.html", page=failure)
    for lane in report.lanes + report.mixes:
        for status in lane.columns:
            yield page(f"stack/{stack_id(status.stack)}.html", "stack.html", status=status)
    for flow in operators:
        name = f"operators/{slug(flow)}.html"
        yield page(name, "operators.html", tables=operators, flow=flow, groups=columns)
    widest = support.with_most_flows(shown, operators)
    yield page("operators.html", tables=operators, flow=None, widest=widest)
    yield page("old-files.html", tables=old_files, groups=columns)
    yield page("failures.html", pages=failures.values())
    yield page("stacks.html")

    cells = msgspec.json.encode(grid.grid(report))
    yield "data/grid.json", cells
    # A page opened from disk may load a script, and may not fetch.
    yield "data/grid.js", b"window.GRID = %b;\n" % cells.replace(b"<", rb"\u003c")
    yield page("grid.html")
    yield "data/report.json", msgspec.json.encode(data.overview(report, failures))
    name, atom = page("feed.xml", entries=feed.entries(report), urn=feed.urn)
    yield name, _NOT_XML.sub(b"", atom)
    yield page("badge.svg", badge=badge(report.latest))

    groups = report.recent(report.lanes)
    rows = len(report.cells)
    is_small = rows <= _MOST_FRONT_ROWS and rows * sum(map(len, groups)) <= _MOST_FRONT_MARKS
    yield page(
        "index.html",
        readiness=list(readiness([lane.columns for lane in report.lanes])),
        rates={lane: list(rates(lane)) for lane in report.lanes if lane.timeline.lane},
        groups=groups if is_small else None,
    )


def _support_columns(report: ReportData) -> list[list[StackStatus]]:
    """The releases, and the newest stack with results of each other lane."""
    groups = []
    for lane in report.lanes:
        ran = [column for column in lane.columns if column.statuses]
        groups.append(ran[-_MOST_RELEASES if lane.timeline.lane == Lane.RELEASE else -1 :])
    return list(filter(None, groups))
