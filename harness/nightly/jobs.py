"""The jobs of a night, as they pass from `plan` to the workflow and on to `save`."""

from datetime import UTC, date, datetime
from typing import Annotated

import msgspec

from harness.digests import digest
from harness.errors import UsageError
from harness.records import Lane, PlannedJob, Stack
from harness.runner.collect.shards import parse_shard
from harness.stacks import names

MACOS = "macos-arm64"


class Job(msgspec.Struct, frozen=True):
    """One shard of one stack, on Linux or macOS."""

    # Valid as the name of a file and of an artifact.
    id: str
    stack: str
    shard: str
    # A job on macOS runs the flows that Linux can only lower.
    macos: bool
    lane: Lane | None = None
    planned: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    # Why the stack, or the lane that `stack` then names, could not be pinned. No such job is run.
    unpinned: str = ""

    @property
    def system(self) -> str:
        return "macOS" if self.macos else "Linux"

    def record(self, linux: str, reported: bool, now: datetime) -> PlannedJob:
        created, platform = self.planned or now, MACOS if self.macos else linux
        return PlannedJob(
            id=digest(self.id, self.stack, platform, created.isoformat()),
            created=created,
            stack=self._stand_in(platform, created.astimezone(UTC).date()),
            shard=parse_shard(self.shard),
            lost=not (reported or self.unpinned),
            unpinned=self.unpinned,
        )

    def _stand_in(self, platform: str, day: date) -> Stack:
        lane, spec = self.lane, names.parse(self.stack)
        if isinstance(spec, names.Nightly):
            lane, day = spec.lane, spec.day
        elif isinstance(spec, names.Release):
            lane = Lane.RELEASE
        return Stack(
            key=digest("planned", self.stack, platform),
            name=self.stack,
            lane=lane,
            order=names.order(spec),
            day=day,
            platform=platform,
            python="",
            versions={},
        )


def decode(text: str, option: str) -> list[Job]:
    try:
        return msgspec.json.decode(text or "[]", type=list[Job])
    except msgspec.DecodeError as error:
        raise UsageError(f"{option} takes the jobs that `plan` printed: {error}") from None


def without_a_stack(
    spec: str, macos: bool, reason: str, now: datetime, lane: Lane | None = None
) -> Job:
    lane = Lane(spec) if spec in list(Lane) else lane
    return Job("unpinned", spec, "1/1", macos, lane, now, reason)
