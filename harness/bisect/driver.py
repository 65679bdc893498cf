"""Feeds the search with outcomes until every cell has its answer."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from harness.analysis import Reading, Thresholds, change, explain, reading
from harness.analysis.pairs import shows_less
from harness.analysis.rows import Cell
from harness.analysis.verdicts import is_machine_fault
from harness.bisect.blaming import name_packages
from harness.bisect.commits.finder import CommitFinder
from harness.bisect.findings import BisectResult, LocatedChange, Trail, by_cause
from harness.bisect.observations import Look, Observations, is_flaky
from harness.bisect.search import Boundary, Doubt, Search, Unknown, choose, looks_left
from harness.bisect.shortfall import shortfall
from harness.records import Outcome, Status
from harness.stacks import Pin

# A position in the range -> one cell's outcome there, or why it has no verdict.
_Seen = dict[int, Outcome | tuple[Unknown, str]]


@dataclass(frozen=True)
class SearchRange:
    """The stacks and the cells to search."""

    # Oldest first.
    pins: Sequence[Pin]
    # Start from the last, and go back only as far as it takes.
    open_ended: bool = False
    # None for all that are selected.
    cells: Collection[Cell] | None = None


class Bisector:
    """Finds the neighbouring stacks between which each cell changes."""

    def __init__(
        self,
        seen: Observations,
        search_range: SearchRange,
        thresholds: Thresholds,
        say: Callable[[str], None],
        finder: CommitFinder | None = None,
    ) -> None:
        self._finder = finder
        self._seen = seen
        self._range = search_range
        self._pins = search_range.pins
        self._thresholds = thresholds
        self._say = say
        self._cells: list[Cell] = []
        # Without a lower bound: the oldest position that concerns each cell so far.
        self._floors: dict[Cell, int] = {}

    def bisect(self, scan: bool = False, swap: bool = True) -> BisectResult:
        self._survey(scan)
        while self._narrow() or self._confirm():
            pass
        findings = self._findings()
        used = set(self._seen.used)
        if swap:
            unblamed = [finding for finding in findings if not finding.commits]
            name_packages(self._seen, unblamed, self._thresholds, self._say)
        notes = self._finder.conclude(findings) if self._finder else []
        self._store(findings, swap)
        answer = BisectResult(
            findings,
            [self._trail(cell) for cell in self._cells],
            [pin.name for pin in self._pins],
            stacks_run=len(used.intersection(self._pins)),
            commits_run=len(used.difference(self._pins)),
            swaps_run=len(self._seen.used - used),
            notes=notes,
        )
        ends = self._pins[-1:] if self._range.open_ended else (self._pins[0], self._pins[-1])
        obstacles = self._finder.obstacles if self._finder else []
        if missing := shortfall(answer, self._seen, ends, obstacles):
            answer.status, note = missing
            answer.notes.append(note)
        return answer

    def _survey(self, scan: bool) -> None:
        """Run the ends, which tells what cells there are, and add what history has."""
        newest_first, wanted = self._pins[::-1], self._range.cells
        if scan:
            for pin, following in zip(newest_first, [*newest_first[1:], None], strict=True):
                self._say(f"scanning {pin.name}, {self._pins.index(pin)} more to go")
                self._seen.look(pin, wanted, (following, wanted) if following else None)
        elif self._range.open_ended:
            self._look_at_end(newest_first, None)
        else:
            self._look_at_end(newest_first, (self._pins[0], wanted))
            self._look_at_end(self._pins, self._middle())
        records = self._seen.records.values()
        self._cells = sorted({c for r in records for c, result in r.results.items() if result})
        wanting = self._cells
        for position in reversed(range(len(self._pins))) if wanting else ():
            self._seen.recall(self._pins[position], wanting)
            if self._range.open_ended and not scan and self._pins[position] in self._seen.records:
                self._floors |= dict.fromkeys(wanting, position)
                if not (wanting := [c for c in wanting if not self._search(c).boundaries()]):
                    break

    def _middle(self) -> Look | None:
        """The look after the two ends, if they differ."""
        inside = tuple(range(1, len(self._pins) - 1))
        position = self._choose([inside])
        return None if position is None else (self._pins[position], self._range.cells)

    def _look_at_end(self, inwards: Iterable[Pin], following: Look | None) -> None:
        for pin in inwards:
            self._say(f"checking {pin.name}")
            if not (reason := self._seen.look(pin, self._range.cells, following).unusable):
                return
            self._say(f"stepping round {pin.name}: {reason}")

    def _narrow(self) -> bool:
        searches = {cell: self._search(cell) for cell in self._steady_cells()}
        doubts = {cell: search.doubts() for cell, search in searches.items()}
        if (position := self._choose(chain(*doubts.values()))) is None:
            return False
        pin, cells = self._pins[position], _asking(doubts, position)
        self._say(self._progress(doubts, pin))
        following = self._guess({c: searches[c] for c in doubts if doubts[c]}, position, cells)
        if reason := self._seen.look(pin, cells, following).unusable:
            self._say(f"stepping round {pin.name}: {reason}")
        for cell in self._floors.keys() & cells:
            self._floors[cell] = min(self._floors[cell], position)
        return True

    def _choose(self, doubts: Iterable[Doubt]) -> int | None:
        records = self._seen.records
        return choose(
            doubts,
            ready=lambda position: self._seen.is_ready(self._pins[position]),
            broken=[i for i, p in enumerate(self._pins) if p in records and records[p].unusable],
        )

    def _guess(
        self, searches: dict[Cell, Search[Outcome]], position: int, cells: Collection[Cell]
    ) -> Look | None:
        """The look after this one, if each cell gives what the nearest tested stack gave."""
        doubts = {}
        for cell, search in searches.items():
            if cell in cells:
                nearest = min(search.tested, key=lambda p: abs(p - position), default=None)
                likely = Unknown.ABSENT if nearest is None else search.seen[nearest]
                search = dataclasses.replace(search, seen={**search.seen, position: likely})
            doubts[cell] = search.doubts()
        following = self._choose(chain(*doubts.values()))
        return None if following is None else (self._pins[following], _asking(doubts, following))

    def _progress(self, doubts: dict[Cell, list[Doubt]], pin: Pin) -> str:
        every = list(chain(*doubts.values()))
        first = self._pins[max(min(doubt[0] for doubt in every) - 1, 0)]
        last = self._pins[min(max(doubt[-1] for doubt in every) + 1, len(self._pins) - 1)]
        return (
            f"{first.name}..{last.name}: trying {pin.name} (cells in doubt: "
            f"{sum(map(bool, doubts.values()))}, steps left: about {looks_left(every)})"
        )

    def _confirm(self) -> bool:
        """Runs the cheapest cell of each cause in fresh processes, on both sides of its change."""
        # A commit has been confirmed on both sides already, and with less between them.
        causes = by_cause(f for f in self._findings() if not (f.commits and f.commits.commit))
        cheapest = [min(map(self._unconfirmed, group), key=self._cost) for group in causes]
        wanted = [run for runs in cheapest for run in runs]
        if wanted:
            names = ", ".join(dict.fromkeys(pin.name for pin, _ in wanted))
            self._say(f"confirming in fresh processes on {names}")
            self._seen.confirm(wanted)
        return bool(wanted)

    def _unconfirmed(self, finding: LocatedChange) -> list[tuple[Pin, Cell]]:
        records, cell = self._seen.records, finding.cell
        return [(pin, cell) for pin in finding.pins if not records[pin].is_settled(cell)]

    def _cost(self, runs: Collection[tuple[Pin, Cell]]) -> tuple[int, float]:
        return len(runs), sum(r.seconds for run in runs if (r := self._seen.result(*run)))

    def _steady_cells(self) -> list[Cell]:
        """All but the flaky ones, whose boundary would be a matter of chance."""
        return [cell for cell in self._cells if not self._flaky_on(cell)]

    def _flaky_on(self, cell: Cell) -> str | None:
        results = ((pin, self._seen.result(pin, cell)) for pin in self._seen.records)
        return next((pin.name for pin, result in results if result and is_flaky(result)), None)

    def _search(self, cell: Cell) -> Search[Outcome]:
        seen = {
            position: found if isinstance(found, Outcome) else found[0]
            for position, found in self._observations(cell).items()
        }
        return Search(len(self._pins), seen, self._differ, self._range.open_ended)

    def _differ(self, before: Outcome, after: Outcome) -> bool:
        return change(before, after, self._thresholds) is not None

    def _observations(self, cell: Cell) -> _Seen:
        """Oldest first."""
        found: _Seen = {}
        newest: Outcome | None = None
        for position in reversed(range(self._floors.get(cell, 0), len(self._pins))):
            record = self._seen.records.get(self._pins[position])
            if record is None:
                continue
            if result := record.results.get(cell):
                found[position] = _no_verdict(result.outcome, newest) or result.outcome
                if newest is None and found[position] is result.outcome:
                    newest = result.outcome
            elif record.unusable:
                found[position] = Unknown.BROKEN, record.unusable
            elif record.complete or cell in record.results:
                found[position] = Unknown.ABSENT, "no such case on this stack"
        return _without_unproven_fixes(dict(reversed(found.items())))

    def _findings(self) -> list[LocatedChange]:
        located = []
        for cell in self._steady_cells():
            search = self._search(cell)
            located += [(b.after, self._finding(cell, search, b)) for b in search.boundaries()]
        findings = [finding for _, finding in sorted(located, key=lambda pair: pair[0])]
        if self._finder:
            self._finder.search(findings)
        return findings

    def _finding(self, cell: Cell, search: Search[Outcome], boundary: Boundary) -> LocatedChange:
        tested, pins = search.tested, (self._pins[boundary.before], self._pins[boundary.after])
        found = change(tested[boundary.reference], tested[boundary.after], self._thresholds)
        assert found is not None
        untested = {
            self._pins[position].name: observed[1]
            for position, observed in self._observations(cell).items()
            if boundary.before < position < boundary.after and not isinstance(observed, Outcome)
        }
        crept = boundary.reference != boundary.before
        before, after = map(self._seen.engine.stacks.identify, pins)
        since = self._pins[boundary.reference].name if crept else None
        return LocatedChange(found, pins, before, after, untested, since)

    def _trail(self, cell: Cell) -> Trail:
        seen = {
            self._pins[position].name: found if isinstance(found, Outcome) else found[1]
            for position, found in self._observations(cell).items()
        }
        return Trail(cell, seen, self._flaky_on(cell))

    def _store(self, findings: list[LocatedChange], swapped: bool) -> None:
        history = self._seen.engine.history
        # A bisect without swaps must not hide the package that an earlier one named.
        kept = [] if swapped else history.bisections()
        places = {((b.case, b.flow), b.before.key, b.after.key) for b in kept}
        for finding in findings:
            place = finding.cell, finding.before.key, finding.after.key
            if place not in places or finding.blame.package:
                history.add_bisection(finding.bisection())


def _asking(doubts: dict[Cell, list[Doubt]], position: int) -> list[Cell]:
    return [cell for cell, own in doubts.items() if any(position in doubt for doubt in own)]


def _no_verdict(outcome: Outcome, newest: Outcome | None) -> tuple[Unknown, str] | None:
    if outcome.status is Status.SKIPPED:
        return Unknown.ABSENT, f"skipped: {'; '.join(outcome.notes)}"
    if reading(outcome) is Reading.NOTHING:
        kind = Unknown.BROKEN if is_machine_fault(outcome) else Unknown.ABSENT
        return kind, f"error: {explain(outcome).cause}"
    if newest and not outcome.info.same_series(newest.info):
        return Unknown.ABSENT, "the case of this name is another on this stack"
    return None


def _without_unproven_fixes(seen: _Seen) -> _Seen:
    """A success that could not have shown the failure before it is no verdict on that failure."""
    last: Outcome | None = None
    unproven: _Seen = {}
    for position, found in seen.items():
        if not isinstance(found, Outcome):
            continue
        if last and last.failure and shows_less(last, found):
            state = "vacuous" if found.vacuous else found.status
            unproven[position] = Unknown.ABSENT, f"{state}: it could not have shown the failure"
        else:
            last = found
    return seen | unproven
