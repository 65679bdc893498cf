"""How a verdict looks in a table. The grid's script is given the same marks as data."""

from functools import cache
from typing import NamedTuple

from harness.analysis import Verdict, fingerprint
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
