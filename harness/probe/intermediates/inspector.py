"""Makes a flow's program again with taps, and judges what they show."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch.fx import Node

from harness import Call
from harness.probe import channel, values
from harness.probe.comparison import Difference, Eager, Judge
from harness.probe.comparison.judge import FAILED_CHECK
from harness.probe.forking import NoResult, in_fork
from harness.probe.intermediates import blind_spots, taps

# More values than this are not tapped at once.
_MOST_ELEMENTS = 2**23
# For each program that only serves to tell where a wrong result begins.
_SECONDS_TO_LOCATE = 180

# From exported programs by method to a function that takes a call, as a flow's `load` gives.
Build = Callable[[dict[str, Any]], Callable[[Call], tuple[Any, list[Any]]]]


def look_inside(judge: Judge, programs: dict[str, Any], build: Build) -> None:
    """After the last call: judge what the outputs hide, and tell where a wrong result begins."""
    inspectors = {name: Inspector(name, p, judge, build) for name, p in programs.items()}
    for inspector in inspectors.values():
        # A case's own tolerance says what is good enough, and it says so of the outputs alone.
        if not (judge.differences or judge.tolerance):
            inspector.judge_blind_spots()
    if judge.locates and judge.differences and judge.differences[0].problem != FAILED_CHECK:
        call = judge.differences[0].call
        if found := inspectors.get(judge.eager.calls[call].method):
            channel.tell(diverges_at=found.first_divergence(call))


@dataclass(frozen=True)
class Inspector:
    """Looks into one method of a program that `judge` has judged."""

    method: str
    exported: Any
    judge: Judge
    build: Build

    @cached_property
    def program(self) -> Any:
        return taps.functional(self.exported)

    def judge_blind_spots(self) -> None:
        judge = self.judge
        try:
            nodes = self._blind_spots()
        except Exception as error:
            channel.note(f"what the outputs hide could not be found ({type(error).__name__})")
            return
        if not nodes:
            return
        hidden = f"the outputs hardly depend on {taps.operator_behind(nodes[0])} `{nodes[0].name}`"
        try:
            # In a fork, since a program with taps may crash where the user's own does not.
            judge.differences += in_fork(
                lambda: self._judge_taps(nodes, len(judge.eager.calls) - 1)
            )
        except NoResult as error:
            judge.unseen = f"{hidden}, and a program that returns it {error}"
        else:
            channel.note(f"{hidden}, so intermediate values were compared too ({len(nodes)})")

    def first_divergence(self, call: int) -> str:
        """The first operator whose result is wrong by that call. Empty if it cannot be told."""
        names = set(map(taps.operator_behind, taps.tappable(self.exported)))
        if len(names) == 1:
            return names.pop()
        # Whatever goes wrong in the search, the result is wrong all the same.
        first = None
        with contextlib.suppress(Exception):
            nodes = taps.tappable(self.program)
            if sum(map(taps.elements, nodes)) <= _MOST_ELEMENTS:
                with contextlib.suppress(NoResult):
                    first = self._first_wrong(nodes, call)
            first = first or self._bisect(nodes, call)
        return taps.operator_behind(first) if first else ""

    def _blind_spots(self) -> list[Node]:
        example = next(call for call in self.judge.eager.calls if call.method == self.method)
        # Most programs hide nothing, and then need not be made functional. Autograd may refuse one
        # that is not.
        with contextlib.suppress(RuntimeError):
            found = blind_spots.find(self.exported, example, self.judge)
            if not found or self.program is self.exported:
                return found
        return blind_spots.find(self.program, example, self.judge)

    def _bisect(self, nodes: list[Node], call: int) -> Node | None:
        """Taps one cut through the graph at a time, which leaves the fusions before it whole."""
        first, low, high = None, 0, len(nodes)
        while low < high:
            middle = (low + high) // 2
            cut = [node for node in nodes[: middle + 1] if _is_read_after(node, nodes[middle])]
            if wrong := self._first_wrong(cut, call):
                first, high = wrong, nodes.index(wrong)
            else:
                low = middle + 1
        return first

    def _first_wrong(self, nodes: list[Node], call: int) -> Node | None:
        found = in_fork(lambda: self._judge_taps(nodes, call), _SECONDS_TO_LOCATE)
        # A later call may only repeat what an earlier one left in the state.
        wrong = {d.output for d in found if d.call == found[0].call}
        return next((node for node in nodes if f"<{node.name}>" in wrong), None)

    def _judge_taps(self, nodes: Sequence[Node], last_call: int) -> list[Difference]:
        """What is wrong with these values in the calls up to `last_call`, each named `<node>`."""
        names = [f"<{node.name}>" for node in nodes]
        tapped = tuple(node.name for node in nodes)
        program = taps.with_taps(self.program, tapped)
        untouched = values.copy_model(program.module())

        def named(result: Sequence[Any]) -> dict[str, Any]:
            return dict(zip(names, result, strict=True))

        def new_model() -> Any:
            model = values.copy_model(untouched)
            model.register_forward_hook(lambda _model, _inputs, result: named(result))
            return model

        judge = Judge(
            Eager(new_model), precision=self.judge.precision, quantized=self.judge.quantized
        )
        run, found = self.build({self.method: program}), []
        for index, call in enumerate(self.judge.eager.calls[: last_call + 1]):
            if call.method == self.method:
                result, _ = run(values.copy_call(call))
                found += [
                    replace(difference, call=index, taps=tapped)
                    for difference in judge.check(replace(call, method="forward"), named(result))
                    if difference.output in names
                ]
        return found


def _is_read_after(node: Node, position: Node) -> bool:
    return node is position or any(user > position for user in node.users)
