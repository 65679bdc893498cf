"""How a verdict looks in a table. The grid's script is given the same marks as data."""

from functools import cache
from typing import NamedTuple

from harness.analysis import Verdict, fingerprint
from harness.analysis.verdicts import VACUOUS, counted_as
from harness.records import Stage, Status

FLAKY = "flaky"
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
    return _mark(
        FLAKY if verdict.flaky else counted_as(outcome), outcome.stage, fingerprint(outcome)
    )
