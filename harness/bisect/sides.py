"""Which side of a change a result on a mix or at a commit is on."""

from collections.abc import Hashable

from harness.analysis import (
    Change,
    ChangeKind,
    Reading,
    Thresholds,
    metric_regressions,
    reading,
    same_failure,
)
from harness.bisect.observations import is_flaky
from harness.bisect.swaps import Side
from harness.records import Outcome, Status
from harness.runner.results import Result


def side_of(result: Result | None, found: Change, thresholds: Thresholds) -> Side:
    """One that is flaky, fails in a third way or lands between the two is on neither side."""
    if result is None or is_flaky(result):
        return Side.NEITHER
    mixed = result.outcome
    if reading(mixed) is Reading.NOTHING or not mixed.info.same_series(found.after.info):
        return Side.NEITHER
    if found.kind is ChangeKind.METRIC:
        step = _steps(found.before, found.after, thresholds)[0]
        like_before = step in _steps(mixed, found.after, thresholds)
        like_after = step in _steps(found.before, mixed, thresholds)
    else:
        like_before, like_after = _alike(mixed, found.before), _alike(mixed, found.after)
    if like_before == like_after:
        return Side.NEITHER
    return Side.BEFORE if like_before else Side.AFTER


def _steps(before: Outcome, after: Outcome, thresholds: Thresholds) -> list[Hashable]:
    return [(r.metric, r.operators) for r in metric_regressions(before, after, thresholds)]


def _alike(one: Outcome, other: Outcome) -> bool:
    if one.status.is_success or one.status is Status.TIMEOUT:
        return one.status == other.status
    return same_failure(one, other) and same_failure(other, one)
