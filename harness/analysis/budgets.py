"""The limits that a case sets on its own program."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from harness.analysis.metrics import delegated_share
from harness.records import MEASURED, Outcome, Status

_Limit = Annotated[float, Meta(ge=0)] | None


class Budget(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The most that each metric may be; of `delegated_share`, the least."""

    pte_size: _Limit = None
    planned_memory: _Limit = None
    partitions: _Limit = None
    delegated_share: Annotated[float, Meta(ge=0, le=1)] | None = None
    latency_ms: _Limit = None
    runtime_memory: _Limit = None

    @property
    def needs_measuring(self) -> bool:
        return any(getattr(self, name, None) is not None for name in MEASURED)

    def breaches(self, outcome: Outcome) -> Iterator[str]:
        """In words. A limit that could not be checked on a program that ran is one too."""
        values = asdict(outcome.metrics) | {"delegated_share": delegated_share(outcome.metrics)}
        for name, limit in asdict(self).items():
            if limit is None or (name in MEASURED and outcome.status is Status.LOWERED):
                continue
            if (value := values[name]) is None:
                yield f"{name} has a budget, and was not measured"
            elif value < limit if name == "delegated_share" else value > limit:
                yield f"{name} is {round(value, 3):,}, and its budget is {limit:,.10g}"
