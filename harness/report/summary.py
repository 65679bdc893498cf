"""The newest stack of each lane in Markdown, for a CI job's summary."""

from collections.abc import Iterator, Sequence

from harness.analysis import compare_links, explain
from harness.analysis.coverage import Gap
from harness.analysis.groups import ChangeGroup
from harness.analysis.rows import Cell
from harness.analysis.status import StackStatus, StandingFailure
from harness.report.model import ReportData, stack_id
from harness.report.sentences import headline, sentence
from harness.report.words import printable
from harness.text import abridged, code_span, counted, listed

# With these, a lane takes under 100 kB whatever its names are. GitHub allows a step 1 MiB.
_MOST_ITEMS, _MOST_CELLS, _LONGEST_TEXT = 10, 3, 320
_MOST_BYTES = 900_000


def summary(report: ReportData) -> str:
    writer = _LaneSummary(report)
    text = "## Export report\n\n"
    if report.settings.url:
        text += f"[Open the full report]({report.settings.link('index.html')})\n\n"
    for status in report.latest:
        section = "\n\n".join(writer.blocks(status)) + "\n\n"
        if len((text + section).encode()) > _MOST_BYTES:
            return f"{text}The other lanes are in the full report.\n"
        text += section
    return text if report.latest else f"{text}Nothing has run yet.\n"


class _LaneSummary:
    def __init__(self, report: ReportData) -> None:
        self._settings = report.settings

    def blocks(self, status: StackStatus) -> Iterator[str]:
        stack, lane = status.stack, status.stack.lane or "other stacks"
        yield f"### {lane}: {_quote(stack.name)} on {_quote(stack.platform)}"
        yield sentence(status) + self._link("Details", f"stack/{stack_id(stack)}.html")
        yield from _section("Without a verdict", [self._gap(gap) for gap in status.gaps])
        yield from _section("New", [self._group(group) for group in status.new])
        yield from _section("Fixed", [self._group(group) for group in status.fixed])
        yield from _section("Still failing", [self._standing(one) for one in status.standing()])
        errors = [
            f"{self._cells([one.cell])}: {_quote(explain(one).cause)}" for one in status.errors
        ]
        yield from _section("Errors of a case or the machine", errors)
        if status.night.groups and (previous := status.previous):
            links = [f"[{name}]({url})" for name, url in compare_links(previous, stack).items()]
            if links:
                yield f"Commits since {_quote(previous.name)}: {', '.join(links)}"

    def _group(self, group: ChangeGroup) -> str:
        link = (
            self._link("details", f"failure/{cause}.html") if (cause := group.fingerprint) else ""
        )
        befores = [_quote(same[0].before.stack.name) for same in group.by_before[:_MOST_CELLS]]
        return (
            f"{group.kind.noun.capitalize()} in {counted(len(group.changes), 'cell')}, against"
            f" {' or '.join(befores)}: {_quote(headline(group))}{link}\n"
            f"  - {self._cells(group.cells)}"
        )

    def _standing(self, standing: StandingFailure) -> str:
        cells = counted(len(standing.outcomes), "cell")
        accepted = f" ({standing.accepted:,} accepted)" if standing.accepted else ""
        cause = _quote(explain(standing.outcomes[0]).cause)
        since = _quote(standing.since.name) + (" or earlier" if standing.or_earlier else "")
        seen = f", last seen in {_quote(standing.last_seen.name)}" if standing.last_seen else ""
        return f"{cells}{accepted}, since {since}{seen}: {cause}"

    def _gap(self, gap: Gap) -> str:
        detail = _quote(gap.cause) if gap.cause else self._cells(gap.cells)
        return f"{gap.text}: {detail}" if detail else gap.text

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
