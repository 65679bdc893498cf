"""Runs mixes of the two stacks at each boundary, to name the package behind the change."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from harness.analysis import (
    Change,
    ChangeKind,
    Reading,
    Thresholds,
    explain,
    metric_regressions,
    reading,
    same_failure,
)
from harness.bisect.findings import LocatedChange, Swap
from harness.bisect.observations import Observations, is_flaky
from harness.bisect.swaps import Blame, Side, Swapped, Swaps, ranked
from harness.records import Outcome, Status
from harness.stacks import Pin


def name_packages(
    seen: Observations,
    findings: Sequence[LocatedChange],
    thresholds: Thresholds,
    say: Callable[[str], None],
) -> None:
    """Fills in each finding's swaps and blame. The cells of one boundary share its mixes."""
    # A metric that grew over several stacks has no single cause at this boundary.
    steps = [finding for finding in findings if finding.since is None]
    for pins in dict.fromkeys(finding.pins for finding in steps):
        _Mixer(seen, pins, thresholds).blame([f for f in steps if f.pins == pins], say)


class _Mixer:
    """Runs mixes of the two stacks of one boundary."""

    def __init__(self, seen: Observations, pins: tuple[Pin, Pin], thresholds: Thresholds) -> None:
        self._seen = seen
        self._pins = pins
        self._thresholds = thresholds
        self._differing = frozenset(seen.engine.stacks.differing(*pins))

    def blame(self, findings: list[LocatedChange], say: Callable[[str], None]) -> None:
        while wishes := [(f, mix) for f in findings if (mix := self._swaps(f).next())]:
            ((mix, _),) = Counter(mix for _, mix in wishes).most_common(1)
            asking = [f for f, _ in wishes if mix not in self._swaps(f).tried]
            pin = self._pin(mix)
            before, after = (end.name for end in self._pins)
            say(f"swapping {', '.join(ranked(mix))} of {after} into {before}")
            cells = [finding.cell for finding in asking]
            if not self._seen.look(pin, cells).unusable:
                self._seen.confirm((pin, cell) for cell in cells if cell in self._seen.misled)
            for finding in asking:
                finding.swaps.append(self._judge(finding, mix))
        for finding in findings:
            finding.blame = self._conclude(finding)

    def _swaps(self, finding: LocatedChange) -> Swaps:
        return Swaps(self._differing, {swap.packages: swap.side for swap in finding.swaps})

    def _pin(self, mix: Swapped) -> Pin:
        if not mix or mix == self._differing:
            return self._pins[bool(mix)]
        return self._seen.engine.stacks.mix(*self._pins, mix)

    def _judge(self, finding: LocatedChange, mix: Swapped) -> Swap:
        record = self._seen.records[self._pin(mix)]
        if not (result := record.results.get(finding.cell)):
            return Swap(mix, Side.NEITHER, record.unusable or "no such case on this stack")
        if is_flaky(result):
            return Swap(mix, Side.NEITHER, "flaky")
        outcome = result.outcome
        side = side_of(outcome, finding.change, self._thresholds)
        remark = f"{outcome.status}: {explain(outcome).cause}".removesuffix(": ")
        return Swap(mix, side, remark if side is Side.NEITHER else "")

    def _conclude(self, finding: LocatedChange) -> Blame:
        """What a case requires is resolved anew for each stack, and may have moved as well."""
        swaps = self._swaps(finding)
        blame = swaps.blame()
        pins = map(self._pin, swaps.closest()) if self._differing else self._pins
        low, high = (r.outcome for pin in pins if (r := self._seen.result(pin, finding.cell)))
        was, now = (outcome.stack.versions | outcome.extra_versions for outcome in (low, high))
        moved = {
            name
            for name in low.extra_versions | high.extra_versions
            if name in was and name in now and was[name] != now[name]
        }
        suspects = frozenset({*moved, *blame.undecided, *filter(None, [blame.package])})
        if len(suspects) == 1:
            return Blame(package=min(suspects))
        return Blame(undecided=ranked(suspects)) if moved else blame


def side_of(mixed: Outcome, found: Change, thresholds: Thresholds) -> Side:
    """A mix that fails in a third way, or lands between the two, is on neither side."""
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
