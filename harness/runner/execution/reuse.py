"""Decides when a stored outcome can stand in for running a cell.

Where a case's code is all there is to it, equal code is enough. A case that might read anything
else is built and exported again, and is reused if that gives the same weights, inputs and graph.
"""

import functools
import uuid
from datetime import UTC, datetime
from functools import cached_property

import msgspec

from harness.analysis import Verdict, settle
from harness.analysis.reuse_keys import PARTS, difference
from harness.analysis.rows import Cell
from harness.analysis.verdicts import by_cell, recency
from harness.digests import digest
from harness.history import History
from harness.records import Outcome, Stack, Stage, Status
from harness.runner.client.messages import Transcript
from harness.runner.collect import source
from harness.runner.collect.cell import CellPlan, probe_digest
from harness.runner.results import Result

_DIGITS = 16
_ByCell = dict[Cell, list[Outcome]]


def is_built_first(cell: CellPlan) -> bool:
    return cell.file.code.reaches_out is not None and not cell.old_file


def reuse_key(cell: CellPlan, transcript: Transcript | None = None) -> str:
    """See harness.analysis.reuse_keys. The parts that take a run come from `transcript`."""
    code = digest(cell.revision, cell.file.code.digest, cell.needs)
    # A cell that was skipped for want of a tool runs once that is there.
    flow = digest(cell.flow.code.digest, cell.flow.absent_tools)
    parts = [probe_digest(), flow, code, cell.layer.key if cell.layer else "0"]
    if transcript and is_built_first(cell) and "weights_digest" in (facts := transcript.facts):
        parts.append(digest(facts["inputs_digest"], facts["weights_digest"]))
        parts += [facts["graph_digest"]] if "graph_digest" in facts else []
    return ".".join(part[:_DIGITS] for part in parts)


def stored_again(outcome: Outcome, on: Stack, **changed: object) -> Outcome:
    """A copy, as the newest outcome on that stack."""
    origin = outcome.reused_from or outcome.stack.name
    new = {"id": uuid.uuid4().hex, "created": datetime.now(UTC), "stack": on, "reused_from": origin}
    return msgspec.structs.replace(outcome, **new, **changed)


class StoredOutcomes:
    """What the history has of one stack, and of the nightlies that have the same contents."""

    def __init__(self, history: History, stack: Stack) -> None:
        self._history = history
        self._stack = stack
        self._own = by_cell(history.outcomes(stack))
        # What `result` took from equal stacks, or from before an edit; the caller stores them.
        self.copies: list[Outcome] = []
        self._digest = functools.cache(lambda folder, path: source.file_digest(folder / path))

    def add(self, outcome: Outcome) -> None:
        self._own.setdefault(outcome.cell, []).append(outcome)

    def earlier(self, cell: CellPlan, key: str) -> list[Outcome]:
        """This stack's outcomes from the same inputs, including those that cannot be reused."""
        return self._current(self._own, cell, key)

    def result(self, cell: CellPlan, key: str) -> Result | None:
        if verdict := _reusable(cell, earlier := self.earlier(cell, key)):
            # After an edit was undone: readers of the history take the newest for the case's state.
            if max(self._own[cell.name], key=recency) not in earlier:
                self._copy(verdict.outcome)
            return Result.of(verdict, cell.file.path, cached=True)
        for outcomes in () if earlier else self._twins:
            if verdict := _reusable(cell, self._current(outcomes, cell, key)):
                return Result(self._copy(verdict.outcome), file=cell.file.path, cached=True)
        return None

    def graphs(self, cell: CellPlan) -> list[str]:
        """The graph digests for which `result` has an answer."""
        own = self.earlier(cell, key := reuse_key(cell))
        found = own or [o for twin in self._twins for o in self._current(twin, cell, key)]
        by_key: dict[str, list[Outcome]] = {}
        for outcome in found:
            by_key.setdefault(outcome.reuse_key or "", []).append(outcome)
        return [
            full.rpartition(".")[2]
            for full in by_key
            if full.count(".") == len(PARTS) - 1
            and _reusable(cell, [o for o in found if not difference(o.reuse_key or full, full)])
        ]

    def why_not(self, cell: CellPlan, key: str) -> str:
        """Why the cell's last outcome on this stack did not stand. Empty if it has none."""
        if cell.name not in self._own:
            return ""
        last = max(self._own[cell.name], key=recency)
        if last.reuse_key and (part := difference(last.reuse_key, key)):
            return f"{part} changed"
        if name := self._edited_file(cell, last):
            return f"{name} changed"
        if reader := cell.flow.code.reaches_out:
            return f"its flow uses {reader}, and so may depend on more than its code"
        if last.reuse_key is None or last.status is Status.ERROR:
            return f"its last outcome, {last.state}, is not kept"
        if key.count(".") < len(PARTS) - 1 and is_built_first(cell):
            return f"it uses {cell.file.code.reaches_out}, and what it builds cannot be compared"
        return "its earlier runs disagree"

    def _copy(self, outcome: Outcome) -> Outcome:
        self.copies.append(stored_again(outcome, self._stack, fresh=False))
        return self.copies[-1]

    @cached_property
    def _twins(self) -> list[_ByCell]:
        # One source commit can repeat for weeks, and the latest copies hold all there is.
        latest = self._history.twins(self._stack)[::-1][:3]
        return [by_cell(self._history.outcomes(twin)) for twin in latest]

    def _current(self, outcomes: _ByCell, cell: CellPlan, key: str) -> list[Outcome]:
        return [
            outcome
            for outcome in outcomes.get(cell.name, ())
            if not difference(outcome.reuse_key or key, key)
            and outcome.info.revision == cell.revision
            and not self._edited_file(cell, outcome)
        ]

    def _edited_file(self, cell: CellPlan, outcome: Outcome) -> str | None:
        folder, files = cell.file.path.parent, outcome.info.files
        return next((name for name in files if self._digest(folder, name) != files[name]), None)


def _reusable(cell: CellPlan, outcomes: list[Outcome]) -> Verdict | None:
    if not outcomes or cell.flow.code.reaches_out:
        return None
    verdict = settle(outcomes)
    key, outcome = verdict.outcome.reuse_key, verdict.outcome
    # What kept a case from being built, such as a missing module, leaves no trace to compare.
    unbuilt = outcome.status is Status.ERROR and outcome.stage is not Stage.EAGER
    if key is None or unbuilt or verdict.flaky or verdict.disputed:
        return None
    is_whole = cell.foregone or not is_built_first(cell) or key.count(".") == len(PARTS) - 1
    return verdict if is_whole else None
