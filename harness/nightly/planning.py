"""Pins a night's stacks, and divides the work into jobs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

from packaging import tags

from harness.analysis.coverage import coverage
from harness.errors import HarnessError, UsageError
from harness.history import History
from harness.nightly.jobs import MACOS, Job, without_a_stack
from harness.project import Project
from harness.records import Lane, Stack
from harness.redaction import redact
from harness.stacks import Pin, Stacks, names
from harness.stacks.pairing import Pairing
from harness.stacks.settings import StackConfig

EVERY_LANE = (Lane.NIGHTLY_EXECUTORCH, Lane.NIGHTLY, Lane.RELEASE, Lane.CANARY, "rc")
# GitHub's limit for one matrix.
_MOST_JOBS = 256
_LONGEST_REASON = 500
# What GitHub's macos-15 runners can install.
_MAC_WHEELS = tuple(tags.mac_platforms((15, 0), "arm64"))


@dataclass
class Plan:
    """The stacks of one night, and the jobs that run them."""

    stacks: dict[str, Stack] = field(default_factory=dict)
    # The names of those for macOS, which has its own builds. Its jobs lock them.
    on_macos: list[str] = field(default_factory=list)
    errors: list[HarnessError] = field(default_factory=list)
    unpinned: list[Job] = field(default_factory=list)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def lanes(self) -> list[Lane]:
        return list(dict.fromkeys(stack.lane for stack in self.stacks.values() if stack.lane))

    def jobs(self, history: History, shards: int, macos_shards: int) -> list[Job]:
        """With fewer shards than asked for, if that is what it takes to fit in a matrix."""
        macs = {stack.name: stack for stack in history.stacks() if stack.platform == MACOS}
        sides = [(name, False, shards, stack) for name, stack in self.stacks.items()]
        wanted = [
            # On a stack that has run, only new and edited cases are left.
            (name, macos, min(count, 1) if stack and _is_done(history, stack) else count)
            for name, macos, count, stack in (
                *sides,
                *((name, True, macos_shards, macs.get(name)) for name in self.on_macos),
            )
        ]
        for most in range(min(max(shards, macos_shards), _MOST_JOBS), 0, -1):
            jobs = [
                job
                for number, (name, macos, count) in enumerate(wanted, 1)
                for job in self._jobs(number, name, macos, min(count, most))
            ]
            if len(jobs) <= _MOST_JOBS:
                return jobs
        raise UsageError(
            f"{len(self.stacks)} stacks take more than the {_MOST_JOBS} jobs that GitHub allows; "
            "divide them among several runs"
        )

    def note_failure(self, name: str, lane: Lane | None, error: HarnessError, macos: bool) -> None:
        self.errors.append(error)
        if lane or name in list(Lane):
            reason = redact(str(error))[:_LONGEST_REASON]
            self.unpinned.append(without_a_stack(name, macos, reason, self.time, lane))

    def _jobs(self, number: int, name: str, macos: bool, shards: int) -> list[Job]:
        stem = (
            f"{number}-{re.sub(r'[^A-Za-z0-9.]+', '-', name)[:80]}-{'macos' if macos else 'linux'}"
        )
        lane = self.stacks[name].lane if name in self.stacks else None
        return [
            Job(f"{stem}-{i}", name, f"{i}/{shards}", macos, lane, self.time)
            for i in range(1, shards + 1)
        ]


def plan(project: Project, history: History, specs: Sequence[str], macos: bool) -> Plan:
    """A stack that cannot be pinned does not keep the others from running."""
    stacks, found = Stacks(project), Plan()
    mac_index = Pairing(
        replace(StackConfig.of(project), wheel_platforms=_MAC_WHEELS), stacks.releases
    )
    for spec in specs:
        pins = []
        try:
            pins = _pins(stacks, history, spec)
        except HarnessError as error:
            found.note_failure(spec, None, error, macos=False)
        for pin in pins:
            try:
                stacks.locker.keep(pin.name, again=False)
                found.stacks[pin.name] = stacks.identify(pin)
            except HarnessError as error:
                found.note_failure(pin.name, pin.lane, error, macos=False)
        try:
            on_macos = _macos_names(mac_index, spec, pins) if macos else []
            found.on_macos += [name for name in on_macos if name not in found.on_macos]
        except HarnessError as error:
            found.note_failure(spec, None, error, macos=True)
    return found


def _macos_names(index: Pairing, text: str, pins: list[Pin]) -> list[str]:
    """Nightlies and candidates are built for macOS apart, with gaps of their own."""
    spec = names.parse(text)
    ends = (spec.first, spec.last) if isinstance(spec, names.Range) else (text, text)
    first, last = map(names.parse, ends)
    if isinstance(last, names.Nightly | names.Newest) and last.lane in names.NIGHTLY_LANES:
        days = index.nights(last.lane)
        start, end = ([e.day] if isinstance(e, names.Nightly) else days[-1:] for e in (first, last))
        return [str(names.Nightly(last.lane, day)) for day in days if start <= [day] <= end]
    if isinstance(spec, names.ReleaseCandidate):
        versions = [version for version in index.candidates() if spec.version in (None, version)]
        return [f"rc:{version}" for version in sorted(versions)[-1:]]
    return [pin.name for pin in pins]


def _pins(stacks: Stacks, history: History, spec: str) -> list[Pin]:
    """As `Stacks.resolve`, but it is no fault that there is no canary or candidate at present."""
    wanted = [spec]
    if spec in (Lane.RELEASE, Lane.CANARY, "rc"):
        stacks.releases.refresh()
    if spec == Lane.RELEASE:
        wanted = [*_missed_releases(stacks, history), spec]
    elif spec == Lane.CANARY:
        wanted = stacks.lanes.newest_releases(1)[1:]
    elif spec == "rc" and not stacks.locker.pairing.candidates():
        wanted = []
    return [pin for name in wanted for pin in stacks.resolve(name)]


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
