"""Pins a night's stacks, and divides the work into jobs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import msgspec

from harness.analysis.coverage import coverage
from harness.errors import HarnessError, UsageError
from harness.history import History
from harness.records import Lane, Stack
from harness.stacks import Pin, Stacks

EVERY_LANE = (Lane.NIGHTLY_EXECUTORCH, Lane.NIGHTLY, Lane.RELEASE, Lane.CANARY, "rc")
# GitHub's limit for one matrix.
_MOST_JOBS = 256


class Job(msgspec.Struct, frozen=True):
    # Valid as the name of a file and of an artifact.
    id: str
    stack: str
    shard: str
    # A job on macOS runs the one flow that Linux can only lower.
    macos: bool


@dataclass
class Plan:
    stacks: dict[str, Stack] = field(default_factory=dict)
    errors: list[HarnessError] = field(default_factory=list)

    @property
    def lanes(self) -> list[Lane]:
        return list(dict.fromkeys(stack.lane for stack in self.stacks.values() if stack.lane))

    def jobs(self, history: History, shards: int, macos_shards: int) -> list[Job]:
        """With fewer shards than asked for, if that is what it takes to fit in a matrix."""
        done = {name for name, stack in self.stacks.items() if _is_done(history, stack)}
        for most in range(min(max(shards, macos_shards), _MOST_JOBS), 0, -1):
            jobs = [
                job
                for number, name in enumerate(self.stacks, 1)
                for macos, wanted in ((False, shards), (True, macos_shards))
                # On a stack that has run, only new and edited cases are left.
                for job in _jobs(number, name, macos, min(wanted, 1 if name in done else most))
            ]
            if len(jobs) <= _MOST_JOBS:
                return jobs
        raise UsageError(
            f"{len(self.stacks)} stacks take more than the {_MOST_JOBS} jobs that GitHub allows; "
            "divide them among several runs"
        )


def plan(stacks: Stacks, history: History, specs: Sequence[str]) -> Plan:
    """A stack that cannot be pinned does not keep the others from running."""
    found, pins = Plan(), []
    for spec in specs:
        try:
            pins += _pins(stacks, history, spec)
        except HarnessError as error:
            found.errors.append(error)
    for pin in dict.fromkeys(pins):
        try:
            stacks.locker.keep(pin.name, again=False)
            found.stacks[pin.name] = stacks.identify(pin)
        except HarnessError as error:
            found.errors.append(error)
    return found


def _pins(stacks: Stacks, history: History, spec: str) -> list[Pin]:
    """As `Stacks.resolve`, but it is no fault that there is no canary or candidate at present."""
    names = [spec]
    if spec in (Lane.RELEASE, Lane.CANARY, "rc"):
        stacks.releases.refresh()
    if spec == Lane.RELEASE:
        names = [*_missed_releases(stacks, history), spec]
    elif spec == Lane.CANARY:
        names = stacks.lanes.newest_releases(1)[1:]
    elif spec == "rc" and not stacks.locker.pairing.candidates():
        names = []
    return [pin for name in names for pin in stacks.resolve(name)]


def _missed_releases(stacks: Stacks, history: History) -> list[str]:
    """Those published since the last that was run. A patch for an older series is among them."""
    stored = {stack.name: stack.day for stack in history.stacks() if stack.lane == Lane.RELEASE}
    since = max(stored.values(), default=date.max)
    published = stacks.releases.of("executorch")
    return [str(v) for v, day in published.items() if day >= since and str(v) not in stored]


def _is_done(history: History, stack: Stack) -> bool:
    """Whether it, or a stack with equal contents, has had a whole run."""
    for other in (stack, *history.twins(stack)[-1:]):
        runs, cells = history.runs(other), {row.cell for row in history.rows(other)}
        found = coverage(runs, len(cells))
        if runs and not (found.missing_shards or found.missing_cells):
            return True
    return False


def _jobs(number: int, stack: str, macos: bool, shards: int) -> list[Job]:
    stem = f"{number}-{re.sub(r'[^A-Za-z0-9.]+', '-', stack)[:80]}-{'macos' if macos else 'linux'}"
    return [Job(f"{stem}-{i}", stack, f"{i}/{shards}", macos) for i in range(1, shards + 1)]
