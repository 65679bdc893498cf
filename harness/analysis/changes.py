"""What two outcomes of one cell say about the stacks that they ran on."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from harness.analysis.extents import Extent, same_failure
from harness.analysis.fingerprints import fingerprint, same_cause, stage_family
from harness.analysis.metrics import DEFAULT_THRESHOLDS, Thresholds, metric_regressions
from harness.records import Outcome, Stage, Status
from harness.text import abridged

PROGRESS = {stage: list(Stage).index(stage_family(stage)) for stage in Stage}


class ChangeKind(StrEnum):
    """In the order in which they are shown."""

    REGRESSION = "regression"
    DIFFERENT = "different"
    METRIC = "metric"
    FIX = "fix"

    @property
    def noun(self) -> str:
        """What the terminal, the site and the issues call it."""
        return {"different": "different failure", "metric": "worse metric"}.get(self, self.value)


@dataclass(frozen=True)
class Change:
    """How one cell differs between two stacks."""

    kind: ChangeKind
    before: Outcome
    after: Outcome
    # What the two statuses do not tell, such as the operator that left the delegate.
    details: tuple[str, ...]
    # Equal for changes with one cause.
    group: Hashable

    @property
    def subject(self) -> Outcome:
        """The side that holds the failure which the change is about."""
        return self.before if self.kind == ChangeKind.FIX else self.after


class Reading(Enum):
    """What an outcome says about its stack."""

    WORKS = auto()
    FAILS = auto()
    NOTHING = auto()


def reading(outcome: Outcome) -> Reading:
    if outcome.status.is_success:
        return Reading.WORKS
    if outcome.status.is_failure:
        return Reading.FAILS
    # A case that is not edited, and breaks on one stack only, was broken by that stack.
    own_code = outcome.status == Status.ERROR and outcome.stage in (Stage.BUILD, Stage.EAGER)
    return Reading.FAILS if own_code and outcome.reuse_key else Reading.NOTHING


def change(
    before: Outcome, after: Outcome, thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> Change | None:
    if not before.same_series(after):
        return None
    match reading(before), reading(after):
        case (Reading.NOTHING, _) | (_, Reading.NOTHING):
            return None
        case Reading.WORKS, Reading.WORKS:
            return _between_successes(before, after, thresholds)
        case Reading.WORKS, Reading.FAILS:
            return _with_cause(ChangeKind.REGRESSION, before, after, _same_reach(before, after))
        case Reading.FAILS, Reading.WORKS:
            return _with_cause(ChangeKind.FIX, before, after, got_past(after, before.stage))
        case _:
            return _between_failures(before, after)


def got_past(success: Outcome, stage: Stage) -> bool:
    """A program that was only lowered says nothing of running it, and a vacuous pass nothing."""
    if success.vacuous:
        return False
    return success.status == Status.PASSED or PROGRESS[stage] <= PROGRESS[Stage.SERIALIZE]


def _same_reach(success: Outcome, failure: Outcome) -> bool:
    return success.stack.platform == failure.stack.platform or got_past(success, failure.stage)


def _between_successes(before: Outcome, after: Outcome, thresholds: Thresholds) -> Change | None:
    if not (worse := metric_regressions(before, after, thresholds)):
        return None
    # The first is the likely cause of the rest: an operator off the delegate costs memory.
    group = ChangeKind.METRIC, worse[0].metric, worse[0].operators, after.brought_by
    return Change(ChangeKind.METRIC, before, after, (*map(str, worse), *_origin(after)), group)


def _between_failures(before: Outcome, after: Outcome) -> Change | None:
    # The stage in which time runs out depends on the machine.
    if same_failure(before, after) or before.status == after.status == Status.TIMEOUT:
        return None
    if PROGRESS[after.stage] < PROGRESS[before.stage]:
        return _with_cause(ChangeKind.REGRESSION, before, after)
    return _with_cause(ChangeKind.DIFFERENT, before, after)


def _with_cause(
    kind: ChangeKind, before: Outcome, after: Outcome, comparable: bool = True
) -> Change | None:
    if not comparable:
        return None
    details = abridged([*Extent.of(before).excess(after)], 3) if same_cause(before, after) else []
    if kind == ChangeKind.REGRESSION and after.status == Status.ERROR:
        details.append("the case is unchanged, and no longer runs in plain PyTorch")
    cause = fingerprint(before if kind == ChangeKind.FIX else after)
    return Change(kind, before, after, (*details, *_origin(after)), (kind, cause, after.brought_by))


def _origin(after: Outcome) -> list[str]:
    return [f"brought by {after.brought_by}"] if after.brought_by else []
