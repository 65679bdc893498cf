"""Reduces a case's exported graph to the fewest operators that fail in the same way."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis import signature
from harness.records import Outcome, Stage
from harness.repro.facts import Unwritable
from harness.repro.graph import Node
from harness.repro.parts import Part, PartWriter
from harness.repro.sameness import PLACE, alike
from harness.repro.search import reductions
from harness.repro.workspace import Workspace

# A candidate may take this many times what the whole case took, plus the seconds below.
_SLOWDOWN, _SLACK = 3, 20
# How many nodes of an operator that the error names are tried alone before searching.
_MOST_SUSPECTS = 4
# A number up to this in an operator's arguments is more often a dimension or a stride than a size.
_LARGEST_KEPT_SIZE = 4


class _OutOfTime(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Candidate:
    """A part of the graph, as a case file that fails like the original."""

    part: Part
    file: Path
    # Name in `data/` -> source.
    data: dict[str, Path]
    outcome: Outcome
    outputs: list[str]


@dataclass(frozen=True)
class Shrunk:
    """The smallest candidate that was found."""

    candidate: Candidate
    operators: list[Node]
    total: int
    # For a wrong result: the first operator whose own result is wrong, if that could be seen.
    diverges: Node | None
    # False if the time ran out first.
    is_minimal: bool


class Shrinker:
    """Runs ever smaller parts of a case's graph through its flow, until the `deadline`."""

    def __init__(
        self,
        workspace: Workspace,
        original: Outcome,
        tell: Callable[[str], None],
        deadline: float = math.inf,
    ) -> None:
        if original.stage in (Stage.EXPORT, Stage.COMPILE):
            raise Unwritable(f"it fails in {original.stage} itself, so there is no graph to cut")
        self._workspace, self._original, self._tell = workspace, original, tell
        assert original.failure is not None
        self._place = (
            PLACE.search(original.failure.message) if original.stage is Stage.COMPARE else None
        )
        self._data = workspace.folder()
        self._deadline = deadline
        last_call = int(self._place[2]) - 1 if self._place else None
        self._graph = workspace.record(last_call, self._data, deadline - time.monotonic())
        self._tried: dict[Part, Candidate | None] = {}
        self._best: Candidate | None = None
        self._diverges: Node | None = None

    def whole(self) -> Candidate:
        """The graph as a case file, uncut."""
        for form in self._forms(self._graph.operators):
            if found := self._attempt(form):
                return found
        raise Unwritable(
            "its exported graph, written out as a module, does not fail in the same way"
        )

    def shrink(self) -> Shrunk:
        is_minimal = False
        with suppress(_OutOfTime):
            self._search()
            self._shrink_values()
            is_minimal = True
        if (best := self._best) is None:
            raise Unwritable("no part of its graph failed within the budget")
        operators = [self._graph.by_name[name] for name in best.part.operators]
        diverges = self._diverges if self._diverges in operators else None
        if self._place and len(operators) == 1:
            diverges = operators[0]
        return Shrunk(best, operators, len(self._graph.operators), diverges, is_minimal)

    def _search(self) -> None:
        start = self._from_first_divergence() or self._from_suspects() or self.whole()
        form = start.part

        def fails(operators: tuple[str, ...]) -> bool:
            return self._attempt(replace(form, operators=operators)) is not None

        for _ in reductions(form.operators, fails):
            pass

    def _shrink_values(self) -> None:
        """Smaller sizes, and random values where the true ones are long."""
        assert self._best is not None
        part = self._best.part
        sizes = sorted(PartWriter(self._graph, part).sizes, reverse=True)
        large = [size for size in sizes if size > _LARGEST_KEPT_SIZE and not part.dynamic]
        for size in large:
            for smaller in (n for n in (2, 4, 16, 64) if n < size):
                if found := self._attempt(replace(part, sizes=(*part.sizes, (size, smaller)))):
                    self._best, part = found, found.part
                    self._tell(f"it still fails with a size of {smaller} for {size}")
                    break
        if PartWriter(self._graph, part).has_long_values:
            self._best = self._attempt(replace(part, random=True)) or self._best

    def _from_first_divergence(self) -> Candidate | None:
        """With every result an output, one run names the first that is wrong."""
        graph = self._graph
        if not self._place:
            return None
        wrong = dict(zip(graph.output_paths, graph.outputs, strict=False)).get(self._place[1])
        behind = self._ordered(graph.behind(wrong)) if wrong else graph.operators
        exposed = self._attempt(Part(behind, exposed=True), keep=False)
        failure = exposed and exposed.outcome.failure
        if not (exposed and failure and (place := PLACE.search(failure.message))):
            return None
        nearest = graph.behind(exposed.outputs[int(place[1])]) if place[1].isdigit() else []
        if not nearest:
            return None
        self._diverges = graph.by_name[nearest[0]]
        # It may be wrong only when it follows certain others.
        count = 1
        while not (found := self._attempt(Part(self._ordered(nearest[:count])))):
            if count >= len(nearest):
                return None
            count *= 3
        return found

    def _from_suspects(self) -> Candidate | None:
        """Try alone the operators that the error names; else each half, before the whole."""
        graph, found = self._graph, signature(self._original)
        named = found.operator.split("+") if found else []
        suspects = [(n,) for n in graph.operators if graph.by_name[n].operator in named]
        half = len(graph.operators) // 2
        halves = [graph.operators[:half], graph.operators[half:]] if half else []
        parts = map(Part, suspects[:_MOST_SUSPECTS] + halves)
        return next(filter(None, map(self._attempt, parts)), None)

    def _forms(self, operators: tuple[str, ...]) -> list[Part]:
        """From the simplest to the most faithful."""
        forms = [Part(operators)]
        if any(node.dims for node in self._graph.nodes):
            forms += [Part(operators, dynamic=True), Part(operators, True, True)]
        elif self._graph.calls > 1:
            forms.append(Part(operators, every_call=True))
        if any(node.attribute[:1].isdigit() for node in self._graph.nodes):
            forms.append(replace(forms[-1], odd_names=True))
        return forms

    def _ordered(self, names: list[str]) -> tuple[str, ...]:
        return tuple(filter(set(names).__contains__, self._graph.operators))

    def _attempt(self, part: Part, keep: bool = True) -> Candidate | None:
        """The candidate, if it fails as the original does."""
        if part not in self._tried:
            found = self._tried[part] = self._run(part)
            fewest = len(self._best.part.operators) if self._best else float("inf")
            if found and keep and len(part.operators) < fewest:
                self._best = found
                if len(part.operators) < (total := len(self._graph.operators)):
                    self._tell(f"{len(part.operators)} of {total} operators still fail")
        return self._tried[part]

    def _run(self, part: Part) -> Candidate | None:
        writer = PartWriter(self._graph, part)
        if not writer.is_possible:
            return None
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise _OutOfTime
        file = self._workspace.folder() / "shrunk.py"
        file.write_text(
            writer.case_file(self._original.case, self._original.flow), encoding="utf-8"
        )
        file.with_name("data").symlink_to(self._data)
        usual = _SLOWDOWN * sum(self._original.metrics.seconds.values()) + _SLACK
        outcome = self._workspace.variations.run_case(file, min(usual, left))
        if left < usual and outcome.failure and outcome.failure.kind == "Timeout":
            raise _OutOfTime
        data = {name: self._data / name for name in writer.files}
        return (
            Candidate(part, file, data, outcome, writer.outputs)
            if alike(self._original, outcome)
            else None
        )
