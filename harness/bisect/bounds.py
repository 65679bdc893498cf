"""Decides which stacks to search, from the command line and the history."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from harness.analysis.commands import selecting_flow
from harness.bisect.driver import SearchRange
from harness.errors import UsageError
from harness.history import History
from harness.project import case_file
from harness.records import Lane, Outcome, Stack
from harness.runner.collect.selection import Selection
from harness.stacks import Pin, Stacks
from harness.stacks.names import is_mix

OutcomeFilter = Callable[[Outcome], bool]


def selected_by(selection: Selection, root: Path) -> OutcomeFilter:
    """Whether a stored outcome is of a selected cell. Needs no stack."""
    paths = [path.resolve() for path in selection.paths]
    locate = cache(partial(case_file, root))

    def is_selected(outcome: Outcome) -> bool:
        file = locate(outcome.info.path)
        return (
            (not paths or any(map(file.is_relative_to, paths)))
            and (not selection.flows or selecting_flow(outcome.flow) in selection.flows)
            and selection.matches(outcome.case, outcome.flow, outcome.info.tags, file)
        )

    return is_selected


def newest_stored(history: History, lane: Lane | None, selected: OutcomeFilter) -> Stack | None:
    """The newest stack with a selected outcome, in `lane` or else in the lane last run."""

    def has_selected(stack: Stack) -> bool:
        return any(map(selected, history.outcomes(stack)))

    if lane is None:
        lane = next((s.lane for s in history.recently_used() if s.lane and has_selected(s)), None)
    stacks = reversed(history.stacks()) if lane else ()
    return next((stack for stack in stacks if stack.lane == lane and has_selected(stack)), None)


def range_of(stacks: Stacks, first: Pin | None, last: Pin) -> SearchRange:
    if first == last:
        raise UsageError(f"--from and --to are both {last.name}")
    # Nothing lies between them, but swaps can name the package. A mix cannot be mixed again.
    mixes = [pin for pin in (first, last) if pin and is_mix(pin.name) and not pin.at_commit]
    if first and not (first.lane and last.lane) and not mixes:
        return SearchRange([first, last])
    if first and (first.lane, last.lane) != (Lane.RELEASE, Lane.CANARY):
        return SearchRange(stacks.between(first, last))
    pins = leading_to(stacks, last)
    if first is None:
        if len(pins) == 1:
            raise UsageError(f"no stack comes before {last.name}")
        return SearchRange(pins, open_ended=True)
    if first not in pins:
        raise UsageError(f"{first.name} is newer than {last.name}; put the older one first")
    return SearchRange(pins[pins.index(first) :])


def leading_to(stacks: Stacks, last: Pin) -> list[Pin]:
    """A canary follows the release that it is built on."""
    if last.lane is not Lane.CANARY:
        return [*stacks.earlier(last), last]
    base = last.name.partition(",")[0]
    (release,) = stacks.resolve(base)
    canaries = [pin for pin in stacks.earlier(last) if pin.name.startswith(f"{base},")]
    return [*stacks.earlier(release), release, *canaries, last]
