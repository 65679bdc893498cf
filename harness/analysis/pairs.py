"""One cell on two stacks. `diff`, the timelines, the grid and readiness all ask here."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from itertools import pairwise, product
from typing import NamedTuple

from harness.analysis.changes import Change, change
from harness.analysis.groups import ChangeGroup, group_changes
from harness.analysis.metrics import Thresholds
from harness.analysis.reuse_keys import difference, has_other_code
from harness.analysis.verdicts import Verdict, settle
from harness.records import Outcome, Status

# A package and its two versions, None where it is absent.
PackageMove = tuple[str, str | None, str | None]


class Apart(StrEnum):
    """Why a cell's runs on two stacks were not compared."""

    FLAKY = "flaky"
    EDITED = "edited"
    NO_VERDICT = "no verdict"
    ONLY_BEFORE = "only before"
    ONLY_AFTER = "only after"


class Compared(NamedTuple):
    """The two verdicts that were compared, and the change between them if there is one."""

    before: Verdict
    after: Verdict
    change: Change | None


def compare_cell(
    old: Sequence[Outcome], new: Sequence[Outcome], thresholds: Thresholds
) -> Compared | Apart:
    """From the cell's runs on each stack, oldest first."""
    if not (old and new):
        return Apart.ONLY_BEFORE if old else Apart.ONLY_AFTER
    if not (pair := _same_series(old, new, thresholds)):
        return Apart.EDITED
    before, after = pair
    if before.flaky or after.flaky:
        return Apart.FLAKY
    if not (before.counts and after.counts) or shows_less(before.outcome, after.outcome):
        return Apart.NO_VERDICT
    return Compared(before, after, change(before.outcome, after.outcome, thresholds))


def shows_less(before: Outcome, after: Outcome) -> bool:
    """Whether `after` is a success that did not test what `before` showed to work or to fail."""
    if not (after.status.is_success and before.same_series(after)):
        return False
    if before.failure:
        return change(before, after) is None
    same_machine = before.stack.platform == after.stack.platform
    return same_machine and _was_checked(before) and not _was_checked(after)


def groups_of(compared: Sequence[Compared]) -> list[ChangeGroup]:
    confirmed = {one.after.outcome.cell for one in compared if one.after.confirmed}
    return group_changes([one.change for one in compared if one.change], confirmed)


def moved_requirements(before: Outcome, after: Outcome) -> dict[str, tuple[str, str]]:
    """The two versions of each package of the case's own that differs, if both sides have it."""
    return {name: (old, new) for name, old, new in case_packages([(before, after)]) if old and new}


def case_packages(pairs: Iterable[tuple[Outcome, Outcome]]) -> list[PackageMove]:
    """The packages that cases require beyond their stack, and whose versions differ in a pair."""
    moved = set()
    for pair in pairs:
        for name in pair[0].extra_versions | pair[1].extra_versions:
            old, new = (one.extra_versions.get(name, one.stack.versions.get(name)) for one in pair)
            if old != new:
                moved.add((name, old, new))
    return sorted(moved, key=str)


def _was_checked(success: Outcome) -> bool:
    return success.status == Status.PASSED and not success.vacuous


def _same_series(
    old: Sequence[Outcome], new: Sequence[Outcome], thresholds: Thresholds
) -> tuple[Verdict, Verdict] | None:
    """The verdicts of the newest version of the case that ran on both stacks."""
    for run in reversed(new):
        if earlier := [other for other in old if other.same_series(run)]:
            later = [other for other in new if other.same_series(run)]
            before, after = settle(earlier), settle(later)
            differ = change(before.outcome, after.outcome, thresholds)
            return _on_like_inputs(earlier, later) if differ else (before, after)
    return None


def _on_like_inputs(old: list[Outcome], new: list[Outcome]) -> tuple[Verdict, Verdict]:
    """The newest pair with no known edit between them, or else the newest pair.

    An edit that the revision misses, as of a natively read file, shows only in the reuse key.
    """
    for (before, old_began), (after, new_began) in product(
        _verdicts_by_key(old), _verdicts_by_key(new)
    ):
        was, now = before.outcome, after.outcome
        overlap = was.created >= new_began and now.created >= old_began
        if overlap and not has_other_code(was.reuse_key, now.reuse_key):
            return before, after
    return settle(old), settle(new)


def _verdicts_by_key(runs: list[Outcome]) -> list[tuple[Verdict, datetime]]:
    """The verdict under each reuse key, newest first, and the time of the run before that key."""
    keyed = [(index, run.reuse_key) for index, run in enumerate(runs) if run.reuse_key]
    edits = [index for (_, was), (index, now) in pairwise(keyed) if difference(was, now)]
    starts = [datetime.min.replace(tzinfo=UTC), *(runs[index - 1].created for index in edits)]
    verdicts = [settle(runs[:end]) for end in [*edits, len(runs)]]
    return list(zip(verdicts, starts, strict=True))[::-1]
