"""Builders of records, with defaults for all that a test does not care about."""

import itertools
import uuid
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from harness.digests import digest
from harness.records import (
    CaseInfo,
    Failure,
    Lane,
    Metrics,
    Outcome,
    PlannedJob,
    Run,
    Stack,
    Stage,
    Status,
)

_ticks = itertools.count()


def now():
    """Later on each call."""
    return datetime(2026, 8, 1, tzinfo=UTC) + timedelta(seconds=next(_ticks))


def stack(version="1.6.0", torch="2.15.0", **fields):
    """A release, unless `fields` say otherwise."""
    fields = {
        "name": version,
        "lane": Lane.RELEASE,
        "order": tuple(int(part) for part in version.split(".") if part.isdigit()),
        "day": date(2026, 8, 1),
        "platform": "linux-x86_64",
        "python": "3.11",
        "versions": {"executorch": version, "torch": torch},
    } | fields
    return Stack(**{"key": digest(fields["versions"], fields["platform"])} | fields)


def canary(version="1.6.0", torch="2.16.0", **fields):
    name = f"executorch=={version},torch=={torch}"
    order = tuple(map(int, f"{version}.{torch}".split(".")))
    return stack(version, torch, **{"name": name, "lane": Lane.CANARY, "order": order} | fields)


def nightly(night=1, lane=Lane.NIGHTLY, **fields):
    """Night 1 is 2026-08-01."""
    day = date(2026, 7, 31) + timedelta(days=night)
    torch = f"2.16.0.dev{day:%Y%m%d}+cpu" if lane == Lane.NIGHTLY else "2.15.0"
    own = {"name": f"{lane}:{day}", "lane": lane, "order": (day.toordinal(),), "day": day}
    return stack(f"1.7.0.dev{day:%Y%m%d}+cpu", torch, **own | fields)


def info(**fields):
    return CaseInfo(**{"path": "cases/models.py", "revision": "first"} | fields)


def outcome(case="add", flow="portable", on=None, **fields):
    """A pass on the stack `on`, unless `fields` say otherwise."""
    defaults = {
        "id": uuid.uuid4().hex,
        "created": now(),
        "stack": on or stack(),
        "info": info(),
        "status": Status.PASSED,
        "stage": Stage.COMPARE,
        "reuse_key": "key",
    }
    return Outcome(case=case, flow=flow, **defaults | fields)


def failed(case="add", flow="portable", on=None, message="it broke", kind="RuntimeError", **fields):
    """A failure in lowering. `fields` are the outcome's or the failure's."""
    facts = {name: fields.pop(name) for name in Failure.__struct_fields__ if name in fields}
    failure = Failure(kind=kind, message=message, **facts)
    defaults = {"status": Status.FAILED, "stage": Stage.LOWER, "failure": failure}
    return outcome(case, flow, on, **defaults | fields)


def wrong(case="add", flow="portable", on=None, error=0.001, **fields):
    """A wrong result."""
    defaults = {
        "kind": "Mismatch",
        "message": f"wrong values in output 0 of call 1: 3 of 8 elements differ, by {error}",
        "operator": "aten.add",
        "stage": Stage.COMPARE,
        "metrics": Metrics(max_error=error),
    }
    return failed(case, flow, on, **defaults | fields)


def confirmed(*outcomes):
    """Each of them, and then a fresh process that agrees with it."""
    for first in outcomes:
        yield first
        yield replace(first, id=uuid.uuid4().hex, created=now(), fresh=True)


def run(on=None, **fields):
    return Run(**{"id": uuid.uuid4().hex, "created": now(), "stack": on or stack()} | fields)


def job(on, **fields):
    """A job that was planned for the stack `on`, which it knows by name alone."""
    stand_in = replace(on, key=digest("planned", on.name, on.platform), versions={})
    return PlannedJob(**{"id": uuid.uuid4().hex, "created": now(), "stack": stand_in} | fields)
