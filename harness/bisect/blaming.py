"""Runs mixes of the two stacks at each boundary, to name the package behind the change."""

from collections import Counter
from collections.abc import Callable, Sequence

from harness.analysis import (
    Thresholds,
    explain,
)
from harness.analysis.pairs import moved_requirements
from harness.bisect.findings import LocatedChange, Swap
from harness.bisect.observations import Observations, is_flaky
from harness.bisect.sides import side_of
from harness.bisect.swaps import Blame, Side, Swapped, Swaps, ranked
from harness.errors import IncompleteError
from harness.grouping import grouped
from harness.records import Outcome
from harness.stacks import Pin, Unresolvable

_NONE: Swapped = frozenset()


def name_packages(
    seen: Observations,
    findings: Sequence[LocatedChange],
    thresholds: Thresholds,
    say: Callable[[str], None],
) -> None:
    """Fills in each finding's swaps and blame. The cells of one boundary share its mixes."""
    # A metric that grew over several stacks has no single cause at this boundary.
    steps = [finding for finding in findings if finding.since is None]
    for pins, own in grouped(steps, lambda finding: finding.pins).items():
        # No wheel has a commit's files, so no mix can hold them.
        if not any(pin.at_commit for pin in pins):
            _Mixer(seen, pins, thresholds).blame(own, say)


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
            finding.blame = self._conclude(finding, say)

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
        side = side_of(result, finding.change, self._thresholds)
        remark = f"{outcome.status}: {explain(outcome).cause}".removesuffix(": ")
        return Swap(mix, side, remark if side is Side.NEITHER else "")

    def _conclude(self, finding: LocatedChange, say: Callable[[str], None]) -> Blame:
        """What a case requires is resolved anew for each stack, and may have moved as well."""
        swaps = self._swaps(finding)
        blame = swaps.blame()
        low, high = map(self._pin, swaps.closest()) if self._differing else self._pins
        outcomes = [r.outcome for pin in (low, high) if (r := self._seen.result(pin, finding.cell))]
        requirements = _Requirements(self._seen, finding, outcomes, self._thresholds, say)
        if not requirements.moved:
            return blame
        # Either stack will do, if it takes the versions that the other one had.
        for pin, other, own_side in (
            (low, requirements.moved, Side.BEFORE),
            (high, _NONE, Side.AFTER),
        ):
            side = requirements.swap(pin, other)
            if side is own_side:
                return blame
            if side is not Side.NEITHER:
                return requirements.blame(pin)
        suspects = {*requirements.moved, *blame.undecided, *filter(None, [blame.package])}
        if len(suspects) == 1:
            return Blame(package=min(suspects))
        return Blame(undecided=ranked(frozenset(suspects)))


class _Requirements:
    """Runs a cell with its own requirements held at the versions of either side."""

    def __init__(
        self,
        seen: Observations,
        finding: LocatedChange,
        sides: Sequence[Outcome],
        thresholds: Thresholds,
        say: Callable[[str], None],
    ) -> None:
        self._engine, self._finding = seen.engine, finding
        self._thresholds, self._say = thresholds, say
        self._versions = moved_requirements(*sides)
        self.moved = frozenset(self._versions)

    def blame(self, pin: Pin) -> Blame:
        tried: dict[Swapped, Side] = {}
        while newer := Swaps(self.moved, tried).next():
            tried[newer] = self.swap(pin, newer)
        return Swaps(self.moved, tried).blame()

    def swap(self, pin: Pin, newer: Swapped) -> Side:
        """On `pin`, with the later versions of `newer` and the earlier versions of the rest."""
        held = {name: now if name in newer else was for name, (was, now) in self._versions.items()}
        versions = ", ".join(f"{name}=={version}" for name, version in held.items())
        self._say(f"holding {versions} on {pin.name}")
        cell = self._finding.cell
        try:
            result = self._engine.experiment(pin, [cell], held).results.get(cell)
        except (IncompleteError, Unresolvable):
            return Side.NEITHER
        return side_of(result, self._finding.change, self._thresholds)
