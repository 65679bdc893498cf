"""Each fingerprint over all lanes and platforms, and whether it needs an issue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from harness.analysis import Change, ChangeKind, Timeline
from harness.analysis.status import Accepting
from harness.analysis.timeline import FailureHistory
from harness.digests import digest


@dataclass
class Cause:
    """One fingerprint, with its history in each lane and platform."""

    fingerprint: str
    sightings: list[tuple[Timeline, FailureHistory]] = field(default_factory=list)
    # The changes that brought it to cells that still have it, and do not accept it. Only from
    # timelines on which a fresh process has shown it.
    open_changes: list[Change] = field(default_factory=list)

    @property
    def resolved(self) -> bool:
        return all(history.resolved for _, history in self.sightings)

    @property
    def origins(self) -> set[str]:
        onsets = (onset for _, history in self.sightings for onset in history.onsets)
        return {origin(change) for onset in onsets for change in onset.changes}


def origin(change: Change) -> str:
    """The stack and cell where a failure began. It finds an issue if fingerprints change."""
    return digest(change.after.stack.key, change.after.cell)[:16]


def causes(timelines: Iterable[Timeline], accepting: Accepting) -> dict[str, Cause]:
    """By fingerprint. What broke a working cell comes first, and the widest first."""
    sightings = defaultdict(list)
    for timeline in timelines:
        for fingerprint, history in timeline.failures.items():
            sightings[fingerprint].append((timeline, history))
    found = [
        Cause(
            fingerprint, seen, [change for one in seen for change in _open_changes(*one, accepting)]
        )
        for fingerprint, seen in sightings.items()
    ]
    found.sort(
        key=lambda cause: (
            not any(change.kind is ChangeKind.REGRESSION for change in cause.open_changes),
            -len(cause.open_changes),
            cause.fingerprint,
        )
    )
    return {cause.fingerprint: cause for cause in found}


def _open_changes(
    timeline: Timeline, history: FailureHistory, accepting: Accepting
) -> Iterator[Change]:
    """Oldest first."""
    latest = {c.after.cell: (c, onset) for onset in history.onsets for c in onset.changes}
    standing, confirmed = [], False
    for episode in history.latest:
        if episode.is_open and episode.track.cell in latest:
            change, onset = latest[episode.track.cell]
            # An edit starts a new series, of which the old change says nothing.
            unedited = episode.outcome.same_series(change.after)
            if unedited and not accepting(episode.outcome, timeline.stacks[episode.last]):
                standing.append(change)
                confirmed |= onset.confirmed or any(s.verdict.confirmed for s in episode.spans)
    if confirmed:
        yield from sorted(standing, key=lambda change: change.after.stack.order)
