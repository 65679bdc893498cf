"""Turns records into rows. What ends up stored does not depend on the order of the records."""

import hashlib
import sqlite3

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select, update
from sqlalchemy.dialects.sqlite import insert

from harness.analysis.bisections import Bisection
from harness.analysis.lanes import lane_rank
from harness.errors import UsageError
from harness.history import schema
from harness.history.database import driver
from harness.history.layout import Details, detail_values, to_json, to_microseconds
from harness.records import Outcome, PlannedJob, Run, Stack

_BATCH = 5_000
_REMEMBERED_CHARACTERS = 32 * 2**20
_ENTRY_OVERHEAD = 150

_COLUMNS = [column.name for column in schema.outcomes.columns]
# Not the times, whose text follows the order of keys in an imported file.
_COMPARED = [name for name in _COLUMNS if name not in ("stage_seconds", "seconds", "imported")]
# A repeat is ignored. An outcome with the same id and other contents breaks NOT NULL.
_INSERT_OUTCOME = f"""
    INSERT INTO outcomes ({", ".join(_COLUMNS)}) VALUES ({", ".join("?" * len(_COLUMNS))})
    ON CONFLICT (stack_id, cell_id, id) DO UPDATE SET created = NULL
    WHERE ({", ".join(_COMPARED)}) IS NOT ({", ".join(f"excluded.{name}" for name in _COMPARED)})
"""


class Ids:
    """Row ids that are already known. They hold only as long as no transaction is rolled back."""

    def __init__(self) -> None:
        self.cells: dict[tuple[str, str], int] = {}
        self.texts: dict[str, int] = {}
        self.characters = 0


class HistoryWriter:
    """Lives for one transaction, which must end with `flush`."""

    def __init__(self, connection: Connection, ids: Ids, imported: bool) -> None:
        self.new_outcomes = 0
        self._connection = connection
        self._driver = driver(connection)
        self._ids = ids
        self._imported = int(imported)
        self._stacks: dict[str, tuple[Stack, int]] = {}
        self._used: dict[int, list[int]] = {}
        self._rows: list[tuple[object, ...]] = []

    def add_stack(self, stack: Stack) -> int:
        seen = self._stacks.get(stack.key)
        if seen is None or (seen[0] is not stack and seen[0] != stack):
            seen = self._stacks[stack.key] = stack, self._upsert(stack)
        return seen[1]

    def add_outcome(self, outcome: Outcome) -> None:
        stack_id, created = self.add_stack(outcome.stack), to_microseconds(outcome.created)
        self._used.setdefault(stack_id, []).append(created)
        metrics, failure, text = outcome.metrics, outcome.failure, self._text
        steady = replace(
            metrics, seconds={}, peak_memory=None, max_error=None, sqnr=None, float_sqnr=None
        )
        self._rows.append(
            (
                stack_id,
                self._cell(outcome.cell),
                outcome.id,
                created,
                str(outcome.status),
                str(outcome.stage),
                int(outcome.fresh),
                outcome.reused_from,
                msgspec.json.encode(metrics.seconds).decode(),
                metrics.peak_memory,
                metrics.max_error,
                metrics.sqnr,
                metrics.float_sqnr,
                text(to_json(replace(outcome.info, source=""))),
                text(outcome.info.source),
                text(to_json(replace(Details(*detail_values(outcome)), metrics=steady))),
                failure and text(to_json(replace(failure, traceback="", log=""))),
                failure and text(failure.traceback),
                failure and text(failure.log),
                metrics.total_seconds,
                self._imported,
            )
        )
        if len(self._rows) >= _BATCH:
            self.flush()

    def add_run(self, run: Run) -> None:
        """A run can be stored again once it is known to be broken, or to have more cells."""
        stack_id, table = self.add_stack(run.stack), schema.runs
        self._used.setdefault(stack_id, []).append(to_microseconds(run.created))
        stored = self._connection.scalar(
            select(table.c.record).filter_by(stack_id=stack_id, id=run.id)
        )
        versions = [run, *([msgspec.json.decode(stored, type=Run)] if stored else [])]
        record = to_json(max(versions, key=lambda r: (bool(r.broken), r.cells, to_json(r))))
        if record != stored:
            row = {"stack_id": stack_id, "id": run.id, "record": record, "imported": self._imported}
            self._connection.execute(insert(table).prefix_with("OR REPLACE"), row)

    def add_bisection(self, bisection: Bisection) -> None:
        self.add_stack(bisection.before)
        self.add_stack(bisection.after)
        row = {"id": bisection.id, "record": to_json(bisection), "imported": self._imported}
        self._connection.execute(insert(schema.bisections).on_conflict_do_nothing(), row)

    def add_job(self, job: PlannedJob) -> None:
        row = {"id": job.id, "record": to_json(job), "imported": self._imported}
        self._connection.execute(insert(schema.jobs).on_conflict_do_nothing(), row)

    def flush(self) -> None:
        try:
            self.new_outcomes += self._driver.executemany(_INSERT_OUTCOME, self._rows).rowcount
        except sqlite3.IntegrityError as error:
            raise UsageError("an outcome differs from the stored one with the same id") from error
        self._driver.executemany(
            "UPDATE stacks SET first_used = min(coalesce(first_used, :first), :first),"
            " last_used = max(coalesce(last_used, :last), :last) WHERE id = :id",
            [{"id": id_, "first": min(at), "last": max(at)} for id_, at in self._used.items()],
        )
        self._rows, self._used = [], {}

    def _upsert(self, stack: Stack) -> int:
        table = schema.stacks
        row = self._connection.execute(select(table).filter_by(key=stack.key)).first()
        if row is None:
            added = insert(table).values(key=stack.key, record=to_json(stack))
            return int(self._connection.execute(added).lastrowid)
        record = to_json(_merged(msgspec.json.decode(row.record, type=Stack), stack))
        if record != row.record:
            self._connection.execute(update(table).filter_by(id=row.id).values(record=record))
        return int(row.id)

    def _cell(self, cell: tuple[str, str]) -> int:
        if (found := self._ids.cells.get(cell)) is None:
            found = self._ids.cells[cell] = self._find_or_add(
                "SELECT id FROM cells WHERE case_name = ? AND flow = ?",
                cell,
                "INSERT INTO cells (case_name, flow) VALUES (?, ?)",
                cell,
            )
        return found

    def _text(self, body: str) -> int:
        ids = self._ids
        if (found := ids.texts.get(body)) is None:
            if ids.characters > _REMEMBERED_CHARACTERS:
                ids.texts, ids.characters = {}, 0
            digest = hashlib.sha256(body.encode()).digest()[:16]
            found = ids.texts[body] = self._find_or_add(
                "SELECT id FROM texts WHERE digest = ?",
                (digest,),
                "INSERT INTO texts (digest, body) VALUES (?, ?)",
                (digest, body),
            )
            ids.characters += len(body) + _ENTRY_OVERHEAD
        return found

    def _find_or_add(
        self, find: str, key: tuple[object, ...], add: str, values: tuple[object, ...]
    ) -> int:
        row = self._driver.execute(find, key).fetchone()
        return int(row[0] if row else self._driver.execute(add, values).lastrowid or 0)


def _merged(one: Stack, other: Stack) -> Stack:
    """What two sightings of one lock tell together. A name in a lane wins over a spelt-out one."""
    return replace(
        min(one, other, key=lambda s: (lane_rank(s), s.order, len(s.name), s.name, s.day)),
        git_hashes=_union(one.git_hashes, other.git_hashes),
        main_commits=_union(one.main_commits, other.main_commits),
        content_key=max(one.content_key or "", other.content_key or "") or None,
    )


def _union(one: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    return dict(sorted([*one.items(), *other.items()]))
