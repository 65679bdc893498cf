"""How a lane stands on one of its stacks. Every page, the badge and the summary show this."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from harness.analysis.changes import ChangeKind
from harness.analysis.coverage import Gap
from harness.analysis.episodes import Episode
from harness.analysis.groups import ChangeGroup
from harness.analysis.known import KnownFailure
from harness.analysis.rows import Cell
from harness.analysis.schedule import DATED_LANES
from harness.analysis.timeline import NoEvidence, Timeline
from harness.analysis.tracks import ResultSpan
from harness.analysis.verdicts import VACUOUS
from harness.grouping import grouped
from harness.records import Outcome, Stack, Status
from harness.text import counted

Accepting = Callable[[Outcome, Stack], KnownFailure | None]


class Tone(StrEnum):
    """From best to worst."""

    GOOD = "good"
    WARN = "warn"
    BAD = "bad"


@dataclass(frozen=True, slots=True)
class OpenFailure:
    """A cell whose last evidence, up to some stack, is a failure."""

    episode: Episode
    outcome: Outcome
    # The index of the stack that gave that evidence.
    seen: int
    accepted: bool


@dataclass(frozen=True)
class StandingFailure:
    """The open failures of one cause that a stack did not bring."""

    outcomes: list[Outcome]
    accepted: int
    # Where the oldest of them began, and whether that was the cell's first evidence.
    since: Stack
    or_earlier: bool
    regressed: bool
    # None if every cell showed it on this stack.
    last_seen: Stack | None


class StackStatus:
    """What a stack brought to its lane, what still fails there, and what is not known."""

    def __init__(
        self, timeline: Timeline, index: int, accepting: Accepting, now: datetime | None = None
    ) -> None:
        """With `now`, the newest stack also tells whether its lane has gone quiet."""
        self.timeline, self.index = timeline, index
        self.night = timeline.nights[index]
        self.stack = self.night.stack
        self.new = [group for group in self.night.groups if group.kind != ChangeKind.FIX]
        self.fixed = [group for group in self.night.groups if group.kind == ChangeKind.FIX]
        self.changed = Counter(group.kind for group in self.night.groups for _ in group.changes)
        self.statuses: Counter[str] = Counter()
        for (_, status), count in self.night.cell_counts.items():
            self.statuses[status] += count
        self.quiet_after = timeline.quiet_after if index == len(timeline.nights) - 1 else None
        self.is_quiet = bool(now and self.quiet_after and now > self.quiet_after)
        self.is_dated = self.stack.lane in DATED_LANES
        self._accepting = accepting

    @property
    def previous(self) -> Stack | None:
        """The last earlier stack with outcomes."""
        earlier = self.timeline.nights[: self.index] if self.stack.lane else []
        return next((night.stack for night in reversed(earlier) if night.cell_counts), None)

    def span(self, cell: Cell) -> ResultSpan | None:
        track = self.timeline.tracks.get(cell)
        return track.at(self.index) if track else None

    def spans(self) -> list[ResultSpan]:
        """One for each cell that ran on this stack."""
        return [span for track in self.timeline.tracks.values() if (span := track.at(self.index))]

    @cached_property
    def gaps(self) -> list[Gap]:
        """Why the stack's results are not whole."""
        found = self.night.coverage.gaps
        if self.statuses:
            for reason, cells in self.night.no_evidence.items():
                found.append(Gap(f"{counted(len(cells), 'cell')} {reason}", cells=cells))
        if not (found or judged(self.statuses) or self.failing):
            found.append(Gap("no cell has a verdict" if self.statuses else "nothing ran"))
        return found

    @property
    def errors(self) -> list[Outcome]:
        spans = map(self.span, self.night.no_evidence.get(NoEvidence.ERROR, ()))
        return [span.verdict.outcome for span in spans if span]

    @cached_property
    def failing(self) -> list[OpenFailure]:
        """By cell. A failure stays open on the stacks that give no evidence about its cell."""
        found = []
        for first, until, episode in self.timeline.failing_stretches:
            if first <= self.index <= until:
                span = next(s for s in reversed(episode.spans) if s.first <= self.index)
                seen = episode.track.ran.rfind(1, 0, min(span.last, self.index) + 1)
                if self.stack.lane or seen == self.index:
                    entry = self._accepting(span.verdict.outcome, self.timeline.stacks[seen])
                    found.append(OpenFailure(episode, span.verdict.outcome, seen, bool(entry)))
        return found

    @cached_property
    def unaccepted(self) -> int:
        return sum(not failure.accepted for failure in self.failing)

    @cached_property
    def still_failing(self) -> list[OpenFailure]:
        changed = {cell for group in self.new if group.fingerprint for cell in group.cells}
        return [failure for failure in self.failing if failure.outcome.cell not in changed]

    @property
    def failing_from_the_start(self) -> list[OpenFailure]:
        """Those of new or edited cells, which are neither a regression nor an old failure."""
        return [
            failure
            for failure in self.still_failing
            if failure.episode.first == self.index and failure.episode.began_unseen
        ]

    def standing(self) -> list[StandingFailure]:
        """Unaccepted failures first, then those that once worked, then the widest."""
        by_cause = grouped(self.still_failing, lambda failure: failure.episode.fingerprint)
        found = map(self._standing, by_cause.values())
        return sorted(
            found, key=lambda s: (s.accepted == len(s.outcomes), not s.regressed, -len(s.outcomes))
        )

    def accepted_in(self, group: ChangeGroup) -> int:
        return sum(bool(self._accepting(change.after, self.stack)) for change in group.changes)

    @property
    def tone(self) -> Tone:
        if self.unaccepted or self.night.coverage.broken:
            return Tone.BAD
        if self.gaps or self.is_quiet or self.changed[ChangeKind.METRIC]:
            return Tone.WARN
        return Tone.GOOD

    def _standing(self, failures: list[OpenFailure]) -> StandingFailure:
        stacks = self.timeline.stacks
        oldest = min((failure.episode for failure in failures), key=lambda episode: episode.first)
        seen = min(failure.seen for failure in failures)
        in_lane = self.stack.lane is not None
        return StandingFailure(
            outcomes=[failure.outcome for failure in failures],
            accepted=sum(failure.accepted for failure in failures),
            since=stacks[oldest.first] if in_lane else self.stack,
            or_earlier=in_lane and oldest.began_unseen,
            regressed=in_lane and any(failure.episode.worked_before for failure in failures),
            last_seen=stacks[seen] if seen < self.index else None,
        )


def judged(statuses: Counter[str]) -> int:
    """How many cells have a verdict."""
    return statuses.total() - statuses[Status.SKIPPED] - statuses[Status.ERROR] - statuses[VACUOUS]
