"""What one bisect has learnt of each stack, so that nothing is run twice."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis import Reading, cause_of, reading
from harness.analysis.rows import Cell
from harness.analysis.verdicts import differ, is_machine_fault
from harness.errors import IncompleteError
from harness.records import Failure
from harness.redaction import redact
from harness.runner.engine import Cells, Engine
from harness.runner.measuring import measure
from harness.runner.results import Result
from harness.stacks import Pin, Unresolvable

# A stack, and the cells to run on it.
Look = tuple[Pin, Cells]


@dataclass
class StackObservation:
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

    def was_hindered(self, cell: Cell) -> bool:
        """Whether this machine or the network kept the cell from a verdict."""
        result = self.results.get(cell)
        return self.transient or (result is not None and is_machine_fault(result.outcome))

    def is_settled(self, cell: Cell) -> bool:
        """Whether a fresh process has nothing to add."""
        result = self.results.get(cell)
        if result is None or reading(result.outcome) is Reading.NOTHING:
            return True
        return result.confirmed or is_flaky(result)


class Observations:
    """Asks the engine for what a search needs, and remembers the answers."""

    def __init__(self, engine: Engine, yardstick: Pin | None = None) -> None:
        self.engine = engine
        # Every program that is measured is measured beside this stack's, so that any two compare.
        self._yardstick = yardstick
        self.records: dict[Pin, StackObservation] = {}
        # The stacks that history could not answer for.
        self.used: set[Pin] = set()
        # Cells for which a fresh process overruled a fork.
        self.misled: set[Cell] = set()
        self._by_contents: dict[str, StackObservation] = {}

    def result(self, pin: Pin, cell: Cell) -> Result | None:
        return self.records[pin].results.get(cell) if pin in self.records else None

    def is_ready(self, pin: Pin) -> bool:
        return self.engine.stacks.is_built(pin)

    def recall(self, pin: Pin, cells: Collection[Cell]) -> None:
        """Take the stored results, but for flaky ones: the search may never need that stack."""
        if pin.name in self._stored and not (record := self._record(pin)).unusable:
            known = self.engine.known(pin, cells)
            for cell in known.results.keys() - known.measured:
                result = known.results[cell]
                # Of nights with equal contents, one may have been confirmed.
                if result.confirmed or not (cell in record.results or is_flaky(result)):
                    record.results[cell] = result

    def look(
        self, pin: Pin, cells: Cells, following: Look | None = None, repeat_failures: bool = True
    ) -> StackObservation:
        """Afterwards the record has all of `cells`, or is unusable."""
        record = self._record(pin)
        if record.pin != pin and not record.unusable:
            # This stores the twin's outcomes under this night's name too.
            self.engine.known(pin, cells)
        missing = None if cells is None else [c for c in cells if c not in record.results]
        if record.unusable or record.complete or missing == []:
            record.results = dict.fromkeys(missing or ()) | record.results
            return record
        ahead = [following] if following else []
        try:
            run = self.engine.run(pin, missing, repeat_failures=repeat_failures, following=ahead)
            if self._yardstick and run.measured and not run.broken:
                measure((self.engine, pin), run, [(self.engine, self._yardstick)])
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
        doubted: dict[Pin, dict[Cell, Result]] = {}
        for pin, cell in wanted:
            self._adopt_original(record := self.records[pin], cell)
            if (result := record.results[cell]) and not record.is_settled(cell):
                doubted.setdefault(record.pin, {})[cell] = result
        self.used.update(doubted)
        for pin, run in self.engine.confirm(doubted).items():
            record = self.records[pin]
            if run.unavailable:
                _give_up(record, run.unavailable)
            elif run.broken:
                record.unusable = _cannot_import(run.broken)
            for cell, earlier in doubted[pin].items():
                if record.unusable:
                    del record.results[cell]
                    continue
                record.results[cell] = now = run.results.get(cell)
                if now and not now.flaky and reading(now.outcome) is not Reading.NOTHING:
                    record.results[cell] = dataclasses.replace(now, confirmed=True)
                    if differ(earlier.outcome, now.outcome):
                        self.misled.add(cell)

    def _adopt_original(self, record: StackObservation, cell: Cell) -> None:
        """A copy is never fresh, but the night that it was copied from may have been confirmed."""
        result = record.results[cell]
        if result and (name := result.outcome.reused_from):
            original = self.engine.known(Pin(name, record.pin.lane), [cell]).results.get(cell)
            if original and original.confirmed:
                record.results[cell] = original

    def _record(self, pin: Pin) -> StackObservation:
        if pin not in self.records:
            record = StackObservation(pin)
            try:
                stack = self.engine.stacks.identify(pin)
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
        return {stack.name for stack in self.engine.history.stacks()}

    @cached_property
    def _broken(self) -> dict[str, Failure | None]:
        """By each stack's latest run."""
        return {run.stack.key: run.broken for run in self.engine.history.runs()}


def is_flaky(result: Result) -> bool:
    return result.flaky or result.disputed


def _give_up(record: StackObservation, error: Exception) -> None:
    record.unusable = f"cannot be installed: {redact(str(error))}"
    record.transient = isinstance(error, IncompleteError)


def _cannot_import(failure: Failure) -> str:
    return f"cannot be imported: {cause_of(failure)}"
