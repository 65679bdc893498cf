"""How a verdict looks in a table. The grid's script is given the same marks as data."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from harness.analysis import Verdict, fingerprint
from harness.analysis.tracks import ResultSpan, Track
from harness.records import Stage, Status

FLAKY = "flaky"
# A pass whose comparison could not have failed.
VACUOUS = "vacuous"
SYMBOLS = {
    Status.PASSED: "✓",
    Status.LOWERED: "○",
    Status.FAILED: "✕",
    Status.CRASHED: "↯",
    Status.TIMEOUT: "◔",
    Status.ERROR: "!",
    Status.SKIPPED: "\N{EN DASH}",
    FLAKY: "≈",
    VACUOUS: "∅",
}
_RAN = re.compile(b"\x01+")


class Mark(NamedTuple):
    # A status, `flaky` or `vacuous`.
    status: str
    stage: Stage
    fingerprint: str | None

    @property
    def symbol(self) -> str:
        return SYMBOLS[self.status]

    @property
    def label(self) -> str:
        if self.status == FLAKY or not self.fingerprint:
            return self.status
        return f"{self.status} at {self.stage}"

    @property
    def short(self) -> str:
        word = FLAKY if self.status == FLAKY else self.stage if self.fingerprint else ""
        return f"{self.symbol} {word}".rstrip()


_mark = cache(Mark)


def mark_of(verdict: Verdict) -> Mark:
    outcome = verdict.outcome
    status = VACUOUS if outcome.vacuous and not outcome.failure else outcome.status
    return _mark(FLAKY if verdict.flaky else status, outcome.stage, fingerprint(outcome))


def stretches_run(track: Track, start: int = 0) -> Iterator[tuple[int, int, ResultSpan]]:
    """The first and last index of each part of a span in which the cell missed no stack."""
    for span in track.spans:
        for match in _RAN.finditer(track.ran, max(start, span.first), span.last + 1):
            yield match.start(), match.end() - 1, span
