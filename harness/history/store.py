"""The history: what can be stored, and what can be asked of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Table, exists, func, select

from harness.analysis.bisections import Bisection
from harness.analysis.lanes import lane_rank, predecessors
from harness.analysis.rows import Cell, LightRow
from harness.history import schema
from harness.history.database import Database
from harness.history.layout import from_microseconds, to_microseconds
from harness.history.reader import STAGES, STATUSES, among, decode_seconds, fetch, outcomes_of
from harness.history.writer import HistoryWriter, Ids
from harness.records import Outcome, PlannedJob, Run, Stack, Status

# Several full nights, however many small runs lie between them.
_ROWS_FOR_DURATIONS = 30_000
# Their times say nothing about a cell.
_IDLE = (Status.SKIPPED.value, Status.ERROR.value)
_Dated = TypeVar("_Dated", Bisection, PlannedJob)
_decode_stack = msgspec.json.Decoder(Stack).decode


class History:
    """The stored outcomes. Each method is one transaction; each thread needs its own History."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._ids = Ids()
        self._cells: dict[int, Cell] = {}
        self._cell_ids: dict[Cell, int] = {}

    @classmethod
    def open(cls, path: Path, create: bool = True) -> Self:
        return cls(Database(path, create))

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def writing(self, imported: bool = False) -> Iterator[HistoryWriter]:
        """Stores all that the writer is given, or nothing."""
        try:
            with self._database.writing() as connection:
                writer = HistoryWriter(connection, self._ids, imported)
                yield writer
                writer.flush()
        except BaseException:
            self._ids = Ids()
            raise

    def add(self, *outcomes: Outcome) -> None:
        with self.writing() as writer:
            for outcome in outcomes:
                writer.add_outcome(outcome)

    def add_run(self, run: Run) -> None:
        with self.writing() as writer:
            writer.add_run(run)

    def add_bisection(self, bisection: Bisection) -> None:
        with self.writing() as writer:
            writer.add_bisection(bisection)

    def stacks(self) -> list[Stack]:
        """Lane by lane, oldest first; then those without a lane. Ties go by first use."""
        with self._database.reading() as connection:
            rows = connection.execute(select(schema.stacks)).all()
        stacks = [(_decode_stack(row.record), row.first_used or 0) for row in rows]
        stacks.sort(key=lambda pair: _position(*pair))
        return [stack for stack, _ in stacks]

    def recently_used(self) -> list[Stack]:
        """The stacks with an outcome or a run, the last used first."""
        table = schema.stacks.c
        query = select(table.record).where(table.last_used.is_not(None))
        with self._database.reading() as connection:
            records = connection.scalars(query.order_by(table.last_used.desc(), table.key))
            return [_decode_stack(record) for record in records]

    def last_used(self) -> dict[str, datetime]:
        """Stack key -> the time of its newest outcome or run."""
        table = schema.stacks.c
        query = select(table.key, table.last_used).where(table.last_used.is_not(None))
        with self._database.reading() as connection:
            return {key: from_microseconds(time) for key, time in fetch(connection, query)}

    def previous(self, stack: Stack) -> list[Stack]:
        """Earlier stacks of its lane and platform that have outcomes, newest first.

        The first canary follows the release that it is built on. `stack` need not be stored.
        """
        table = schema.stacks.c
        query = select(table.key).where(exists().where(schema.outcomes.c.stack_id == table.id))
        with self._database.reading() as connection:
            tried = {stack.key, *connection.scalars(query)}
        return predecessors(stack, [other for other in self.stacks() if other.key in tried])

    def twins(self, stack: Stack) -> list[Stack]:
        """The other stacks with equal contents."""
        return [
            other
            for other in (self.stacks() if stack.content_key else [])
            if (other.content_key, other.platform) == (stack.content_key, stack.platform)
            and other.key != stack.key
        ]

    def cells(self) -> list[Cell]:
        with self._database.reading() as connection:
            self._learn_cells(connection)
        return sorted(self._cell_ids)

    def runs(self, stack: Stack | None = None, *, local: bool = False) -> list[Run]:
        """Oldest first. `local` leaves out what was imported, here and below."""
        query = select(schema.runs.c.record, schema.stacks.c.record).join(schema.stacks)
        if stack:
            query = query.where(schema.stacks.c.key == stack.key)
        if local:
            query = query.where(~schema.runs.c.imported)
        with self._database.reading() as connection:
            runs = [
                replace(msgspec.json.decode(run, type=Run), stack=_decode_stack(current))
                for run, current in connection.execute(query)
            ]
        return sorted(runs, key=lambda run: (run.created, run.id, run.stack.key))

    def bisections(self, *, local: bool = False) -> list[Bisection]:
        """Oldest first."""
        return self._records(schema.bisections, Bisection, local)

    def jobs(self, *, local: bool = False) -> list[PlannedJob]:
        """Oldest first."""
        return self._records(schema.jobs, PlannedJob, local)

    def outcomes(
        self,
        stack: Stack | None = None,
        case: str | None = None,
        *,
        cells: Iterable[Cell] | None = None,
        local: bool = False,
    ) -> list[Outcome]:
        """Oldest first."""
        table = schema.outcomes.c
        with self._database.reading() as connection:
            self._learn_cells(connection)
            stacks = _stacks_by_id(connection, stack)
            query = select(schema.outcomes).where(among(table.stack_id, stacks))
            if case is not None:
                cells = [c for c in (self._cell_ids if cells is None else cells) if c[0] == case]
            if cells is not None:
                query = query.where(among(table.cell_id, map(self._cell_ids.get, cells)))
            rows = fetch(connection, query.where(~table.imported) if local else query)
            rows.sort(key=itemgetter(3, 2))
            return outcomes_of(connection, rows, stacks, self._cells)

    def rows(self, stack: Stack) -> list[LightRow]:
        """One light row per outcome, several times cheaper to read. A cell's rows are adjacent."""
        table = schema.outcomes.c
        shown = ("cell_id", "status", "stage", "seconds", "max_error", "reused_from")
        marks: tuple[str, ...] = ("info_id", "details_id", "sqnr", "float_sqnr", "fresh")
        marks += ("failure_id", "traceback_id", "log_id")
        with self._database.reading() as connection:
            self._learn_cells(connection)
            query = select(*(table[name] for name in (*shown, *marks)))
            query = query.where(among(table.stack_id, _stacks_by_id(connection, stack)))
            rows = fetch(connection, query.order_by(table.stack_id, table.cell_id))
        cells = self._cells
        return [
            LightRow(cells[r[0]], STATUSES[r[1]], STAGES[r[2]], r[3], r[4], r[5] is not None, r[6:])
            for r in rows
        ]

    def stage_seconds(self, stack: Stack) -> dict[Cell, dict[str, float]]:
        """Of each cell's shortest run on the stack, which is the one least disturbed."""
        table = schema.outcomes.c
        with self._database.reading() as connection:
            self._learn_cells(connection)
            query = select(table.cell_id, table.stage_seconds).where(
                among(table.stack_id, _stacks_by_id(connection, stack)),
                table.reused_from.is_(None),
                table.status.not_in(_IDLE),
            )
            rows = fetch(connection, query.order_by(table.seconds.desc()))
        return {self._cells[cell]: decode_seconds(seconds) for cell, seconds in rows}

    def durations(self, before: datetime) -> dict[Cell, float]:
        """Seconds per cell on the newest stack that ran it, from outcomes made before that time.

        Nothing stored later, and no order of storing, changes the answer: shards rely on that.
        """
        table = schema.outcomes.c
        # The shortest of a cell's runs is the one least disturbed.
        query = select(table.cell_id, func.min(table.seconds)).group_by(table.cell_id)
        query = query.where(table.status.not_in(_IDLE))
        query = query.where(table.created < to_microseconds(before), table.seconds > 0)
        durations: dict[Cell, float] = {}
        read = 0
        with self._database.reading() as connection:
            self._learn_cells(connection)
            stacks = _stacks_by_id(connection, None)
            for id_ in sorted(stacks, key=lambda i: (stacks[i].day, stacks[i].key), reverse=True):
                if read >= _ROWS_FOR_DURATIONS:
                    break
                for cell, seconds in fetch(connection, query.where(table.stack_id == id_)):
                    durations.setdefault(self._cells[cell], seconds)
                    read += 1
        return durations

    def _records(self, table: Table, kind: type[_Dated], local: bool) -> list[_Dated]:
        query = select(table.c.record).where(~table.c.imported) if local else select(table.c.record)
        with self._database.reading() as connection:
            found = [msgspec.json.decode(text, type=kind) for text in connection.scalars(query)]
        return sorted(found, key=lambda record: (record.created, record.id))

    def _learn_cells(self, connection: Connection) -> None:
        # Cells are never deleted, so their ids count from 1.
        query = select(schema.cells).where(schema.cells.c.id > len(self._cells))
        for id_, case, flow in fetch(connection, query):
            self._cells[id_] = cell = case, flow
            self._cell_ids[cell] = id_


def _stacks_by_id(connection: Connection, only: Stack | None) -> dict[int, Stack]:
    query = select(schema.stacks.c.id, schema.stacks.c.record)
    rows = connection.execute(query.filter_by(key=only.key) if only else query)
    return {id_: _decode_stack(record) for id_, record in rows}


def _position(stack: Stack, first_used: int) -> tuple[object, ...]:
    return lane_rank(stack), stack.order, stack.day, first_used, stack.key
