"""The newest stack of each lane in Markdown, for a CI job's summary."""

from collections.abc import Iterator, Sequence

from harness.analysis import compare_links, explain
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.report.model import ReportData, stack_id
from harness.report.news import StackNews, StandingFailure, headline
from harness.report.words import printable
from harness.text import abridged, code_span, counted, listed

# With these, a lane takes under 100 kB whatever its names are. GitHub allows a step 1 MiB.
_MOST_ITEMS, _MOST_CELLS, _LONGEST_TEXT = 10, 3, 320
_MOST_BYTES = 900_000


def summary(report: ReportData) -> str:
    writer = _Writer(report)
    text = "## Export report\n\n"
    if report.settings.url:
        text += f"[Open the full report]({report.settings.link('index.html')})\n\n"
    for lane in report.lanes:
        section = "\n\n".join(writer.blocks(StackNews(report, lane.newest))) + "\n\n"
        if len((text + section).encode()) > _MOST_BYTES:
            return f"{text}The other lanes are in the full report.\n"
        text += section
    return text if report.lanes else f"{text}Nothing has run yet.\n"


class _Writer:
    def __init__(self, report: ReportData) -> None:
        self._settings = report.settings

    def blocks(self, news: StackNews) -> Iterator[str]:
        stack, lane = news.stack, news.stack.lane or "other stacks"
        yield f"### {lane}: {_quote(stack.name)} on {_quote(stack.platform)}"
        yield news.sentence + self._link("Details", f"stack/{stack_id(stack)}.html")
        if news.broken_by:
            yield f"**Broken stack:** {_quote(news.broken_by)}"
        yield from _section("New", [self._group(group) for group in news.new])
        yield from _section("Fixed", [self._group(group) for group in news.fixed])
        yield from _section("Still failing", [self._standing(one) for one in news.standing])
        errors = [f"{self._cells([one.cell])}: {_quote(explain(one).cause)}" for one in news.errors]
        yield from _section("Errors of a case or the machine", errors)
        yield from _section("Flaky", [self._cells([cell]) for cell in news.night.flaky])
        if news.night.groups and (previous := news.column.previous):
            links = [f"[{name}]({url})" for name, url in compare_links(previous, stack).items()]
            if links:
                yield f"Commits since {_quote(previous.name)}: {', '.join(links)}"

    def _group(self, group: ChangeGroup) -> str:
        link = (
            self._link("details", f"failure/{cause}.html") if (cause := group.fingerprint) else ""
        )
        return (
            f"{group.kind.noun.capitalize()} in {counted(len(group.changes), 'cell')}, against"
            f" {_quote(group.before.name)}: {_quote(headline(group))}{link}\n"
            f"  - {self._cells(group.cells)}"
        )

    def _standing(self, standing: StandingFailure) -> str:
        cells = counted(len(standing.outcomes), "cell")
        accepted = f" ({standing.accepted:,} accepted)" if standing.accepted else ""
        cause = _quote(explain(standing.outcomes[0]).cause)
        return f"{cells}{accepted}, since {_quote(standing.since.name)}: {cause}"

    def _cells(self, cells: Sequence[Cell]) -> str:
        return listed(cells, _MOST_CELLS, lambda cell: _quote(" ".join(cell)))

    def _link(self, text: str, path: str) -> str:
        return f" [{text}]({self._settings.link(path)})" if self._settings.url else ""


def _section(title: str, items: list[str]) -> Iterator[str]:
    if shown := abridged(items, _MOST_ITEMS):
        yield f"**{title}**"
        yield "\n".join(f"- {item}" for item in shown)


def _quote(text: str) -> str:
    return code_span(printable(text)[:_LONGEST_TEXT])
