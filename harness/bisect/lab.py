"""What one bisect has learnt of each stack, so that nothing is run twice."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis import Reading, cause_of, reading
from harness.analysis.rows import Cell
from harness.bisect.bench import Bench, Cells, Probe
from harness.errors import IncompleteError
from harness.records import Failure
from harness.redaction import redact
from harness.runner.results import Result, StackResult, differ
from harness.stacks import Pin, Unresolvable


@dataclass
class Record:
    """Of one stack, or of all the nightlies that have the same contents."""

    # The one among those nightlies on which cells are run.
    pin: Pin
    # None for a cell that the stack does not have, such as an export that a script never reached.
    results: dict[Cell, Result | None] = field(default_factory=dict)
    # The whole selection has been run.
    complete: bool = False
    # Why nothing can be run on it.
    unusable: str = ""
    # The reason is this machine's or the network's, so another attempt may do better.
    transient: bool = False


class Lab:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.records: dict[Pin, Record] = {}
        # The stacks that history could not answer for.
        self.used: set[Pin] = set()
        # Cells for which a fresh process overruled a fork.
        self.misled: set[Cell] = set()
        self._by_contents: dict[str, Record] = {}

    def result(self, pin: Pin, cell: Cell) -> Result | None:
        return self.records[pin].results.get(cell) if pin in self.records else None

    def is_ready(self, pin: Pin) -> bool:
        return self.bench.stacks.is_built(pin)

    def recall(self, pin: Pin, cells: Collection[Cell]) -> None:
        """Take what history has. A flake on a stack that the search never needs is left there."""
        if pin.name in self._stored and not (record := self._record(pin)).unusable:
            for cell, result in self.bench.known(pin, cells).results.items():
                # Of nights with equal contents, one may have been confirmed.
                if result.confirmed or not (cell in record.results or is_flaky(result)):
                    record.results[cell] = result

    def probe(self, pin: Pin, cells: Cells, following: Probe | None = None) -> Record:
        """Afterwards the record has all of `cells`, or is unusable."""
        record = self._record(pin)
        if record.pin != pin and not record.unusable:
            # This stores the twin's outcomes under this night's name too.
            self.bench.known(pin, cells)
        missing = None if cells is None else [c for c in cells if c not in record.results]
        if record.unusable or record.complete or missing == []:
            record.results = dict.fromkeys(missing or ()) | record.results
            return record
        try:
            run = self.bench.run(pin, missing, following)
        except (IncompleteError, Unresolvable) as error:
            _give_up(record, error)
            return record
        if run.broken or not (run.results and all(r.cached for r in run.results.values())):
            self.used.add(pin)
            record.pin = pin
        if run.broken:
            record.unusable = _cannot_import(run.broken)
        else:
            record.results = {**dict.fromkeys(missing or ()), **run.results, **record.results}
            record.complete = cells is None
        return record

    def confirm(self, wanted: Iterable[tuple[Pin, Cell]]) -> None:
        """Afterwards each result is a fresh process's, or flaky, or says nothing."""
        pending = [(self.records[pin], cell) for pin, cell in wanted]
        for record, cell in pending:
            self._adopt_original(record, cell)
        # Where a fork is contradicted, a second fresh run tells a misleading fork from a flake.
        self._run_fresh(self._run_fresh([(r, c) for r, c in pending if not is_settled(r, c)]))

    def _adopt_original(self, record: Record, cell: Cell) -> None:
        """A copy is never fresh, but the night that it was copied from may have been confirmed."""
        result = record.results[cell]
        if result and (name := result.outcome.reused_from):
            original = self.bench.known(Pin(name, record.pin.lane), [cell]).results.get(cell)
            if original and original.confirmed:
                record.results[cell] = original

    def _run_fresh(self, pending: list[tuple[Record, Cell]]) -> list[tuple[Record, Cell]]:
        """Gives those whose fork was contradicted."""
        wanted: dict[Pin, set[Cell]] = {}
        for record, cell in pending:
            wanted.setdefault(record.pin, set()).add(cell)
        self.used.update(wanted)
        runs = self._fresh_runs(wanted) if wanted else {}
        contradicted = []
        for record, cell in {(r.pin, c): (r, c) for r, c in pending}.values():
            earlier = record.results.pop(cell)
            if record.pin not in runs:
                continue
            record.results[cell] = fresh = runs[record.pin].results.get(cell)
            if not (earlier and fresh) or reading(fresh.outcome) is Reading.NOTHING:
                continue
            fresh = fresh.replacing(earlier)
            record.results[cell] = dataclasses.replace(fresh, confirmed=not fresh.flaky)
            if differ(earlier.outcome, fresh.outcome) and not fresh.flaky:
                self.misled.add(cell)
                contradicted.append((record, cell))
        return contradicted

    def _fresh_runs(self, wanted: Mapping[Pin, set[Cell]]) -> dict[Pin, StackResult]:
        """Without the stacks that history knows, but that cannot be had any more."""
        try:
            runs = self.bench.run_fresh(wanted)
        except (IncompleteError, Unresolvable) as error:
            if len(wanted) == 1:
                _give_up(self.records[next(iter(wanted))], error)
                return {}
            alone = (self._fresh_runs({pin: cells}) for pin, cells in wanted.items())
            return {pin: run for found in alone for pin, run in found.items()}
        for pin, run in runs.items():
            if run.broken:
                self.records[pin].unusable = _cannot_import(run.broken)
        return {pin: run for pin, run in runs.items() if not run.broken}

    def _record(self, pin: Pin) -> Record:
        if pin not in self.records:
            record = Record(pin)
            try:
                stack = self.bench.stacks.identify(pin)
            except (IncompleteError, Unresolvable) as error:
                _give_up(record, error)
            else:
                # One that is still on disk is cheap to try again.
                if (broken := self._broken.get(stack.key)) and not self.is_ready(pin):
                    record.unusable = _cannot_import(broken)
                record = self._by_contents.setdefault(stack.content_key or stack.key, record)
            self.records[pin] = record
        return self.records[pin]

    @cached_property
    def _stored(self) -> set[str]:
        return {stack.name for stack in self.bench.history.stacks()}

    @cached_property
    def _broken(self) -> dict[str, Failure | None]:
        """By each stack's latest run."""
        return {run.stack.key: run.broken for run in self.bench.history.runs()}


def is_flaky(result: Result) -> bool:
    return result.flaky or result.contested


def is_settled(record: Record, cell: Cell) -> bool:
    result = record.results.get(cell)
    return result is None or result.confirmed or is_flaky(result)


def _give_up(record: Record, error: Exception) -> None:
    record.unusable = f"cannot be installed: {redact(str(error))}"
    record.transient = isinstance(error, IncompleteError)


def _cannot_import(failure: Failure) -> str:
    return f"cannot be imported: {cause_of(failure)}"
