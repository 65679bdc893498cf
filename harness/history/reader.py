"""Turns rows back into records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, Select, func, select

from harness.history import schema
from harness.history.layout import Details, from_microseconds
from harness.records import CaseInfo, Failure, Outcome, Stack, Stage, Status

STATUSES = {status.value: status for status in Status}
STAGES = {stage.value: stage for stage in Stage}

_TEXT_COLUMNS = slice(13, 19)
_decode_info = msgspec.json.Decoder(CaseInfo).decode
_decode_failure = msgspec.json.Decoder(Failure).decode
_decode_details: Callable[[str], Any] = msgspec.json.Decoder(Details).decode
decode_seconds = msgspec.json.Decoder(dict[str, float]).decode


def among(column: ColumnElement[Any], values: Iterable[object]) -> ColumnElement[bool]:
    """`column IN values`, free of SQLite's limit on the number of parameters."""
    each = func.json_each(msgspec.json.encode(list(values)).decode()).table_valued("value")
    return column.in_(select(each.c.value))


def fetch(connection: Connection, query: Select[Any]) -> list[Any]:
    """The driver's plain tuples, which cost half as much as SQLAlchemy's rows."""
    with connection.execute(query) as result:
        return list(result.cursor.fetchall())


def outcomes_of(
    connection: Connection,
    rows: Sequence[Any],
    stacks: Mapping[int, Stack],
    cells: Mapping[int, tuple[str, str]],
) -> list[Outcome]:
    """Outcomes share the parts that they have in common."""
    table = schema.texts
    wanted = {id_ for row in rows for id_ in row[_TEXT_COLUMNS]}
    texts = dict(
        fetch(connection, select(table.c.id, table.c.body).where(among(table.c.id, wanted)))
    )

    @cache
    def info_of(info: int, source: int) -> CaseInfo:
        return replace(_decode_info(texts[info]), source=texts[source])

    @cache
    def failure_of(failure: int, traceback: int, log: int) -> Failure:
        return replace(_decode_failure(texts[failure]), traceback=texts[traceback], log=texts[log])

    def outcome_of(row: Any) -> Outcome:
        stack, cell, id_, created, status, stage, fresh, reused_from = row[:8]
        seconds, peak_memory, max_error, sqnr, float_sqnr = row[8:13]
        info, source, details, failure, traceback, log = row[_TEXT_COLUMNS]
        rest = asdict(_decode_details(texts[details]))
        rest["metrics"] = replace(
            rest["metrics"],
            seconds=decode_seconds(seconds),
            peak_memory=peak_memory,
            max_error=max_error,
            sqnr=sqnr,
            float_sqnr=float_sqnr,
        )
        case, flow = cells[cell]
        return Outcome(
            id=id_,
            created=from_microseconds(created),
            case=case,
            flow=flow,
            stack=stacks[stack],
            info=info_of(info, source),
            status=STATUSES[status],
            stage=STAGES[stage],
            failure=failure and failure_of(failure, traceback, log),
            fresh=bool(fresh),
            reused_from=reused_from,
            **rest,
        )

    return [outcome_of(row) for row in rows]
