"""What one stack brought: the sentence about it, and the numbers behind the sentence."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from harness.analysis import ChangeKind, Reading, cause_of, explain, fingerprint, reading
from harness.analysis.groups import ChangeGroup
from harness.records import Outcome, Stack, Status
from harness.report.model import Column, ReportData
from harness.report.rates import judged
from harness.text import counted


@dataclass(frozen=True)
class StandingFailure:
    """A failure that the stack did not bring."""

    outcomes: list[Outcome]
    accepted: int
    # The stack on which the oldest of these cells began to fail so, and whether any worked before.
    since: Stack
    regressed: bool


class StackNews:
    """What one stack brought to its lane."""

    def __init__(self, report: ReportData, column: Column) -> None:
        self.column = column
        self.night = column.night
        self.stack = column.stack
        self.ran_at = report.last_used.get(self.stack.key)
        self.new = [group for group in self.night.groups if group.kind != ChangeKind.FIX]
        self.fixed = [group for group in self.night.groups if group.kind == ChangeKind.FIX]
        self.changed = Counter(group.kind for group in self.night.groups for _ in group.changes)
        self.statuses: Counter[Status] = Counter()
        for (_, status), count in self.night.counts.items():
            self.statuses[status] += count
        self._report = report

    @cached_property
    def gaps(self) -> list[str]:
        """Why the stack's results are not whole."""
        coverage = self.night.coverage
        if coverage.broken:
            return ["it cannot be imported"]
        found = []
        if missing := coverage.missing_shards:
            shards = f"{'shards' if missing[1:] else 'shard'} {', '.join(map(str, missing))}"
            found.append(f"{shards} of {coverage.shards} never ran")
        if coverage.missing_cells:
            found.append(f"{counted(coverage.missing_cells, 'planned cell')} did not finish")
        if not judged(self.statuses):
            found.append("no cell has a verdict" if self.statuses else "nothing ran")
        return found

    @property
    def broken_by(self) -> str:
        return cause_of(broken) if (broken := self.night.coverage.broken) else ""

    @cached_property
    def _went_wrong(self) -> list[Outcome]:
        verdicts = self.column.verdicts()
        wrong = (found.outcome for found in verdicts if found.outcome.failure and not found.flaky)
        return sorted(wrong, key=lambda outcome: outcome.cell)

    @cached_property
    def unaccepted(self) -> int:
        failed = (one for one in self._went_wrong if reading(one) == Reading.FAILS)
        return sum(not self._is_accepted(one) for one in failed)

    @cached_property
    def _unchanged(self) -> list[Outcome]:
        changed = {cell for group in self.night.groups for cell in group.cells}
        return [outcome for outcome in self._went_wrong if outcome.cell not in changed]

    @cached_property
    def errors(self) -> list[Outcome]:
        """Faults of a case or of the machine."""
        return [outcome for outcome in self._unchanged if outcome.status == Status.ERROR]

    @cached_property
    def still_failing(self) -> list[Outcome]:
        return [outcome for outcome in self._unchanged if outcome.status.is_failure]

    @cached_property
    def standing(self) -> list[StandingFailure]:
        """Unaccepted failures first, then those that once worked, then the widest."""
        by_cause: dict[str, list[Outcome]] = {}
        for outcome in self.still_failing:
            by_cause.setdefault(fingerprint(outcome) or "", []).append(outcome)
        found = map(self._standing, by_cause.values())
        return sorted(
            found, key=lambda s: (s.accepted == len(s.outcomes), not s.regressed, -len(s.outcomes))
        )

    def _is_accepted(self, outcome: Outcome) -> bool:
        return self._report.accepting(outcome, self.stack) is not None

    def _standing(self, outcomes: list[Outcome]) -> StandingFailure:
        timeline = self.column.lane.timeline
        onsets = [self._onset(outcome) for outcome in outcomes]
        first, regressed = min(onsets)[0], any(worked for _, worked in onsets)
        accepted = sum(map(self._is_accepted, outcomes))
        return StandingFailure(outcomes, accepted, timeline.stacks[first], regressed)

    def _onset(self, outcome: Outcome) -> tuple[int, bool]:
        first, cause = self.column.position, fingerprint(outcome)
        spans = self.column.lane.timeline.tracks[outcome.cell].spans if self.stack.lane else []
        for span in reversed([span for span in spans if span.counts and span.first <= first]):
            earlier = span.verdict.outcome
            if fingerprint(earlier) != cause:
                return first, earlier.status.is_success and earlier.info.same_series(outcome.info)
            first = span.first
        return first, False

    @cached_property
    def sentence(self) -> str:
        """It holds no text from a case or a stack."""
        if self.night.coverage.broken or not self.statuses:
            return f"No results: {self.gaps[0]}."
        ran = counted(self.statuses.total(), "cell")
        if self.column.previous:
            # These have no earlier result, so they are neither a regression nor an old failure.
            first: list[Outcome] = []
            old: list[Outcome] = []
            for outcome in self.still_failing:
                (first if self._onset(outcome)[0] == self.column.position else old).append(outcome)
            parts = [*self._changes(), self._tally(old, "still failing")]
            if first:
                parts.append(self._tally(first, "failing with no earlier result"))
            text = f"{', '.join(parts)}, of {ran}."
        else:
            failing = self._tally(self.still_failing, "failing")
            text = f"{failing}, of {ran}; no earlier stack to compare with."
        apart = [counted(len(self.errors), "error")] if self.errors else []
        apart += [f"{len(self.night.flaky):,} flaky"] if self.night.flaky else []
        text += f" Apart from those: {' and '.join(apart)}." if apart else ""
        text += f" Incomplete: {'; '.join(self.gaps)}." if self.gaps else ""
        return text[0].upper() + text[1:]

    def _tally(self, outcomes: list[Outcome], words: str) -> str:
        accepted = sum(map(self._is_accepted, outcomes))
        share = "all" if accepted == len(outcomes) else f"{accepted:,}"
        return f"{len(outcomes):,} {words}" + (f" ({share} accepted)" if accepted else "")

    def _changes(self) -> list[str]:
        regressed = self.changed[ChangeKind.REGRESSION]
        causes = sum(group.kind == ChangeKind.REGRESSION for group in self.new)
        parts = [f"{regressed:,} newly failing" if regressed else "nothing newly failing"]
        if regressed > 1:
            parts[0] += f" ({counted(causes, 'cause')})"
        others = (ChangeKind.DIFFERENT, ChangeKind.METRIC)
        parts += [counted(self.changed[kind], kind.noun) for kind in others if self.changed[kind]]
        return [*parts, f"{self.changed[ChangeKind.FIX]:,} fixed"]

    @property
    def tone(self) -> str:
        if self.changed[ChangeKind.REGRESSION] or self.night.coverage.broken:
            return "bad"
        return "warn" if self.new or self.gaps or self.errors or self.unaccepted else "good"


def headline(group: ChangeGroup) -> str:
    if group.fingerprint:
        return explain(group.example).cause
    return group.changes[0].details[0]
