"""The grid's data. Its script only looks things up here; it decides nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from harness.analysis import ChangeKind
from harness.analysis.metrics import Thresholds
from harness.analysis.pairs import Apart, compare_cell
from harness.analysis.rows import Cell
from harness.analysis.status import StackStatus
from harness.analysis.tracks import ResultSpan
from harness.records import CaseInfo
from harness.report import words
from harness.report.marks import Mark, mark_of
from harness.report.model import ReportData, stack_id
from harness.report.words import short_name, slug

FORMAT = 1
Document = dict[str, Any]
# Every two distinct results of a cell are compared, up to this many comparisons for the site.
_MOST_PAIRS = 600_000
_LETTERS: dict[str | None, str] = {
    None: "=",
    **dict(zip(ChangeKind, "RDMF", strict=True)),
    Apart.FLAKY: "f",
    Apart.EDITED: "e",
    Apart.NO_VERDICT: "n",
}

# The first and the last column, and what the cell gave on them.
_Columns = tuple[int, int, ResultSpan]


def grid(report: ReportData) -> Document:
    """Run-length coded, so that its size follows the changes rather than the stacks."""
    columns = list(report.columns.values())
    changes: dict[Cell, dict[int, str]] = defaultdict(dict)
    for number, column in enumerate(columns):
        for group in column.night.groups:
            for cell in group.cells:
                changes[cell][number] = group.kind
    parts = {cell: list(_parts(report, cell)) for cell in report.cells}
    most = _most_results([len({span.facts for *_, span in own}) for own in parts.values()])
    failing, states = _failing(report), _States()
    rows = [
        {"case": case, "flow": flow, "page": slug(case), "changes": changes[case, flow]}
        | _results(own, states)
        | _comparisons(own, most, report.thresholds)
        | {"failing": [[*run[:2], states.number(run[2])] for run in failing[case, flow]]}
        for (case, flow), own in parts.items()
    ]
    return {
        "format": FORMAT,
        "stacks": [_column(report, column) for column in columns],
        "kinds": {kind: kind.noun for kind in ChangeKind},
        "letters": {letter: meaning for meaning, letter in _LETTERS.items()},
        "states": states.documents,
        "rows": rows,
    }


def _column(report: ReportData, column: StackStatus) -> Document:
    stack = column.stack
    return {
        "id": stack_id(stack),
        "key": stack.key,
        "name": stack.name,
        "short": short_name(stack),
        "lane": stack.lane or "other",
        "group": report.lane_name(stack),
        "platform": stack.platform,
        "ran": bool(column.statuses),
        "gaps": [gap.text for gap in column.gaps],
    }


class _States:
    """Numbers the distinct ways in which results are shown."""

    def __init__(self) -> None:
        self.documents: list[Document] = []
        self._numbers: dict[tuple[Mark, str], int] = {}

    def number(self, span: ResultSpan) -> int:
        mark, cause = key = mark_of(span.verdict), words.cause(span.verdict.outcome)
        if key not in self._numbers:
            self._numbers[key] = len(self.documents)
            shown = {"label": mark.label, "short": mark.short, "cause": cause}
            self.documents.append(mark._asdict() | shown)
        return self._numbers[key]


def _parts(report: ReportData, cell: Cell) -> Iterator[_Columns]:
    for lane, shift in report.shifts.items():
        if track := lane.timeline.tracks.get(cell):
            for first, last, span in track.stretches(lane.indexes.start):
                yield first + shift, last + shift, span


def _failing(report: ReportData) -> dict[Cell, list[_Columns]]:
    """Where each cell's failure is open, also on the stacks that say nothing about it."""
    found = defaultdict(list)
    for lane, shift in report.shifts.items():
        for episode in lane.timeline.episodes:
            for span in episode.spans if episode.counts else ():
                first = max(span.first, lane.indexes.start)
                last = span.until if lane.timeline.lane else span.last
                if first <= last:
                    found[episode.track.cell].append((first + shift, last + shift, span))
    return found


def _results(parts: list[_Columns], states: _States) -> Document:
    runs: list[list[int]] = []
    series: list[CaseInfo] = []
    tags: dict[str, None] = {}
    seen = None
    for first, last, span in parts:
        if span is not seen:
            seen, info = span, span.verdict.outcome.info
            tags |= dict.fromkeys(info.tags)
            result = [states.number(span), _series(series, info)]
        if runs and runs[-1][1:] == [first - 1, *result]:
            runs[-1][1] = last
        else:
            runs.append([first, last, *result])
    return {"tags": list(tags), "runs": runs}


def _series(known: list[CaseInfo], info: CaseInfo) -> int:
    for number, other in enumerate(known):
        if other.same_series(info):
            # A run that failed early read fewer files, and would match any later version.
            known[number] = max(other, info, key=lambda one: len(one.files))
            return number
    known.append(info)
    return len(known) - 1


def _comparisons(parts: list[_Columns], most: int, thresholds: Thresholds) -> Document:
    """`pairs[i][j]` is a letter for what `diff` says from result i to result j.

    `results` has the column from which each result holds. Only the newest `most` have a number.
    """
    newest_first = {span.facts: span for *_, span in sorted(parts, key=_day, reverse=True)}
    spans = list(newest_first.values())[:most]
    numbers = {span.facts: number for number, span in enumerate(spans)}
    results: list[tuple[int, int | None]] = []
    for first, _, span in parts:
        if not results or results[-1][1] != numbers.get(span.facts):
            results.append((first, numbers.get(span.facts)))

    def letter(before: ResultSpan, after: ResultSpan) -> str:
        found = compare_cell(before.runs, after.runs, thresholds)
        if isinstance(found, Apart):
            return _LETTERS[found]
        return _LETTERS[found.change.kind if found.change else None]

    return {"results": results, "pairs": ["".join(letter(a, b) for b in spans) for a in spans]}


def _day(part: _Columns) -> tuple[object, ...]:
    return part[2].verdict.outcome.stack.day, part[0]


def _most_results(counts: list[int]) -> int:
    """How many of each cell's results can be compared within `_MOST_PAIRS`."""
    cells, most = Counter(counts), max(counts, default=0)
    while most > 2 and sum(n * min(k, most) ** 2 for k, n in cells.items()) > _MOST_PAIRS:
        most -= 1
    return most
