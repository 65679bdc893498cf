"""A lane's results on one platform, stack by stack. `harness.analysis.sweep` builds it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from harness.analysis.changes import ChangeKind
from harness.analysis.coverage import Coverage
from harness.analysis.episodes import Episode, episodes
from harness.analysis.fingerprints import signature_of
from harness.analysis.groups import ChangeGroup
from harness.analysis.metrics import Thresholds
from harness.analysis.pairs import PackageMove
from harness.analysis.rows import Cell
from harness.analysis.schedule import DATED_LANES
from harness.analysis.timings import TimingStep
from harness.analysis.tracks import Track
from harness.grouping import grouped
from harness.records import Failure, Lane, Stack

# Upstream often misses one night, and GitHub's schedules run late.
_QUIET_AFTER = timedelta(hours=60)


class NoEvidence(StrEnum):
    """Why a cell says nothing about a stack. Each value completes "3 cells ..."."""

    ABSENT = "did not run"
    ERROR = "hit an error"
    FLAKY = "flaked"
    SKIPPED = "got skipped"
    UNCHECKED = "checked less than before"


@dataclass(frozen=True, kw_only=True)
class LaneNight:
    """One stack of a timeline, be it a nightly or a release."""

    stack: Stack
    coverage: Coverage
    # (flow, status or `vacuous`) -> cells.
    cell_counts: Counter[tuple[str, str]]
    # Against each cell's last evidence, however many stacks back that is.
    groups: list[ChangeGroup]
    case_packages: list[PackageMove]
    # Every flake and error, and the other cells that gave evidence before and give none here.
    no_evidence: dict[NoEvidence, list[Cell]]
    # When it was first and last run, and when the nightly job last planned it.
    began: datetime | None
    ran: datetime | None
    planned: datetime | None

    @property
    def flaky(self) -> list[Cell]:
        return self.no_evidence.get(NoEvidence.FLAKY, [])


@dataclass
class Breakage:
    """Neighbouring stacks that cannot be imported, for one reason."""

    fingerprint: str
    failure: Failure
    last_good: Stack | None
    stacks: list[Stack] = field(default_factory=list)


@dataclass(frozen=True)
class Outbreak:
    """Consecutive stacks of a lane on which some cell had a failure with one fingerprint."""

    # Oldest first.
    episodes: list[Episode]

    @property
    def last(self) -> int:
        return max(episode.last for episode in self.episodes)

    @property
    def is_open(self) -> bool:
        return any(episode.is_open for episode in self.episodes)

    @property
    def fixed_in(self) -> int | None:
        """The stack by which every cell had passed, if they all did."""
        ends = {episode.track.cell: episode for episode in self.episodes}.values()
        fixes = [end.after.first for end in ends if end.after and end.is_fixed]
        return max(fixes) if len(fixes) == len(ends) else None


@dataclass(frozen=True)
class FailureHistory:
    """One fingerprint along a lane, without its flakes."""

    # The newest of each cell that ever had it.
    latest: list[Episode]
    # Each time that it came, oldest first. Empty if it was there from the cells' first runs.
    onsets: list[ChangeGroup]
    # Every cell has passed since, and each fix is confirmed.
    resolved: bool


@dataclass(frozen=True)
class Timeline:
    """Every cell's results and changes along one lane, on one platform."""

    # None for the stacks that have no neighbours, between which no change is drawn.
    lane: Lane | None
    platform: str
    # Oldest first. The canary's begin with the release that the first canary is built on.
    nights: list[LaneNight]
    tracks: dict[Cell, Track]
    thresholds: Thresholds

    @cached_property
    def stacks(self) -> list[Stack]:
        return [night.stack for night in self.nights]

    @cached_property
    def last_active(self) -> datetime | None:
        """When the newest stack last ran; for a nightly, when it first ran."""
        night = self.nights[-1]
        return (night.began if self.lane in DATED_LANES else night.ran) or night.planned

    @cached_property
    def quiet_after(self) -> datetime | None:
        """When it counts as quiet if nothing else runs. None if it need not run every night."""
        scheduled = self.lane == Lane.RELEASE and any(night.planned for night in self.nights)
        is_nightly = scheduled or self.lane in DATED_LANES
        return self.last_active + _QUIET_AFTER if self.last_active and is_nightly else None

    @cached_property
    def episodes(self) -> list[Episode]:
        """By cell."""
        return [one for _, track in sorted(self.tracks.items()) for one in episodes(track)]

    @cached_property
    def failing_stretches(self) -> list[tuple[int, int, Episode]]:
        """The episodes that count, each with the first and the last stack on which it stood."""
        return [(one.first, one.until, one) for one in self.episodes if one.counts]

    @cached_property
    def breakages(self) -> list[Breakage]:
        found: list[Breakage] = []
        last_good = None
        for night in self.nights:
            if (failure := night.coverage.broken) and not night.cell_counts:
                cause = signature_of(failure).fingerprint
                if not found or (found[-1].fingerprint, found[-1].last_good) != (cause, last_good):
                    found.append(Breakage(cause, failure, last_good))
                found[-1].stacks.append(night.stack)
            elif night.cell_counts:
                last_good = night.stack
        return found

    @cached_property
    def timing_steps(self) -> list[TimingStep]:
        tracks = self.tracks.values() if self.lane else ()
        return [s for track in tracks for s in track.timing_steps(self.stacks, self.thresholds)]

    @cached_property
    def outbreaks(self) -> dict[str, list[Outbreak]]:
        """By fingerprint, oldest first. Flakes and faults are among them."""
        found: dict[str, list[Outbreak]] = defaultdict(list)
        until: dict[str, int] = {}
        for episode in sorted(self.episodes, key=lambda one: (one.first, not one.worked_before)):
            cause = episode.fingerprint
            if cause not in until or episode.first > until[cause] + 1:
                found[cause].append(Outbreak([]))
            found[cause][-1].episodes.append(episode)
            until[cause] = max(episode.until, until.get(cause, 0))
        return dict(found)

    @cached_property
    def failures(self) -> dict[str, FailureHistory]:
        """By fingerprint."""
        latest: dict[str, dict[Cell, Episode]] = defaultdict(dict)
        for episode in self.episodes:
            if episode.counts:
                latest[episode.fingerprint][episode.track.cell] = episode
        groups = (g for night in self.nights for g in night.groups if g.kind != ChangeKind.FIX)
        onsets = grouped(groups, lambda group: group.fingerprint)
        return {
            cause: FailureHistory(
                list(own.values()), onsets.get(cause, []), all(map(self._is_resolved, own.values()))
            )
            for cause, own in latest.items()
        }

    def _is_resolved(self, episode: Episode) -> bool:
        return any(
            (episode.track.cell, span.first) in self._confirmed_fixes
            # That an edited case passes shows no fix.
            or (span.verdict.confirmed and span.verdict.outcome.same_series(episode.outcome))
            for span in episode.passes_since()
        )

    @cached_property
    def _confirmed_fixes(self) -> set[tuple[Cell, int]]:
        return {
            (cell, index)
            for index, night in enumerate(self.nights)
            for group in night.groups
            if group.kind == ChangeKind.FIX and group.confirmed
            for cell in group.cells
        }
