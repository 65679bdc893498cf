"""How records are cut up for the tables."""

from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

import msgspec

from harness.records import Outcome, Record

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

_IN_COLUMNS = {"id", "created", "case", "flow", "stack", "info", "status", "stage", "failure"}
_IN_COLUMNS |= {"fresh", "reused_from"}
_OTHERS = [field for field in msgspec.structs.fields(Outcome) if field.name not in _IN_COLUMNS]


def _default(field: msgspec.structs.FieldInfo) -> object:
    return field.default_factory() if callable(field.default_factory) else field.default


# The part of an outcome that seldom differs between stacks. Derived from the record, so that a
# new field is stored without a migration.
Details: Any = msgspec.defstruct(
    "Details",
    [(field.name, field.type, _default(field)) for field in _OTHERS],
    bases=(Record,),
)
detail_values = attrgetter(*(field.name for field in _OTHERS))

_encoder = msgspec.json.Encoder(order="deterministic")


def to_json(value: object) -> str:
    """Equal values give equal text."""
    return _encoder.encode(value).decode()


def to_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_microseconds(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND
