"""When a cell had one failure, what came before it, and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.analysis.changes import got_past
from harness.analysis.tracks import ResultSpan, Track
from harness.records import Outcome


@dataclass(eq=False)
class Episode:
    """One failure of one cell, from its first stack until the cell gives another result."""

    track: Track
    fingerprint: str
    # Oldest first. Other stacks may lie between them, on which the cell gave no evidence.
    spans: list[ResultSpan]
    # The cell's evidence on either side.
    before: ResultSpan | None = None
    after: ResultSpan | None = None

    @property
    def counts(self) -> bool:
        """False for a flake or a fault of the machine, which says nothing about a stack."""
        return self.spans[0].counts

    @property
    def outcome(self) -> Outcome:
        return self.spans[-1].verdict.outcome

    @property
    def first(self) -> int:
        return self.spans[0].first

    @property
    def last(self) -> int:
        """The last stack on which it was seen."""
        return self.spans[-1].last

    @property
    def until(self) -> int:
        """The last stack on which it still stood."""
        return self.spans[-1].until

    @property
    def is_open(self) -> bool:
        return self.until == len(self.track.ran) - 1

    @property
    def worked_before(self) -> bool:
        return _works_unedited(self.before, self.spans[0])

    @property
    def began_unseen(self) -> bool:
        """Whether it may be older: this version of the case has no earlier evidence."""
        first = self.spans[0].verdict.outcome
        return not (self.before and self.before.verdict.outcome.same_series(first))

    @property
    def is_fixed(self) -> bool:
        return _works_unedited(self.after, self.spans[-1])

    def passes_since(self) -> list[ResultSpan]:
        """Later successes that got past the stage of the failure."""
        return [
            span
            for span in self.track.evidence
            if span.first > self.last
            and span.verdict.outcome.status.is_success
            and got_past(span.verdict.outcome, self.outcome.stage)
        ]


def episodes(track: Track) -> Iterator[Episode]:
    """Those that count, oldest first, and then the flakes and faults."""
    for spans in (track.evidence, [span for span in track.spans if not span.counts]):
        current, previous = None, None
        for span in spans:
            if current and not _continues(current, span):
                current.after = span if span.counts else None
                yield current
                current = None
            if current:
                current.spans.append(span)
            elif span.fingerprint:
                current = Episode(track, span.fingerprint, [span], previous)
            previous = span if span.counts else None
        if current:
            yield current


def _continues(episode: Episode, span: ResultSpan) -> bool:
    return span.fingerprint == episode.fingerprint and span.first == episode.until + 1


def _works_unedited(span: ResultSpan | None, failed: ResultSpan) -> bool:
    if span is None or not span.verdict.outcome.status.is_success:
        return False
    return span.verdict.outcome.same_series(failed.verdict.outcome)
