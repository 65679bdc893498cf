"""Expands a selection into the cells of one stack."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import UsageError
from harness.project import Project
from harness.runner.collect import shards
from harness.runner.collect.casefile import CaseFile, Declaration
from harness.runner.collect.cell import CellPlan
from harness.runner.collect.flows import PTE, SCRIPT, FlowFinder, FlowInfo
from harness.runner.collect.listing import Listing, own_run
from harness.runner.collect.selection import Selection

Durations = Mapping[tuple[str, str], float]


class Catalog:
    """The selected files and their flows, read once for all the stacks of a run."""

    def __init__(self, project: Project, selection: Selection) -> None:
        self.selection = selection
        self.read_at = datetime.now(UTC)
        self.files, self.has_every_case = selection.scan(project)
        self._finder = FlowFinder(project.root)
        for name in selection.flows:
            self._finder.find(name, [file.path for file in self.files])

    def cells(self, listing_of: Callable[[CaseFile], Listing]) -> list[CellPlan]:
        cells: list[CellPlan] = []
        seen: set[tuple[str, str]] = set()
        owners: dict[str, Path] = {}
        replays = set(self.selection.flows) - {SCRIPT.name, PTE.name}
        for file in self.files:
            listing = own_run(file) if file.kind == "script" and not replays else listing_of(file)
            for cell in self._cells_in(file, listing):
                if cell.name in seen or owners.setdefault(cell.case, file.path) != file.path:
                    raise UsageError(
                        f"{cell.case} is declared twice: in {owners[cell.case]} and {file.path}"
                    )
                seen.add(cell.name)
                cells.append(cell)
        return [
            c for c in cells if self.selection.matches(c.case, c.flow.name, c.tags, c.file.path)
        ]

    def every_flow(self) -> list[FlowInfo]:
        return self._finder.every([file.path for file in self.files])

    def likely_flows(self) -> list[FlowInfo]:
        """The flows that the cells will use, as far as can be told before they are listed."""
        return [
            flow
            for file in self.files
            for declaration in file.declarations or [Declaration(name=file.path.stem, export=1)]
            for flow in self._flows(file, declaration)
        ]

    def _cells_in(self, file: CaseFile, listing: Listing) -> Iterator[CellPlan]:
        for declaration in listing.declarations:
            for flow in self._flows(file, declaration):
                for case in declaration.case_names:
                    yield CellPlan(case, flow, file, declaration, listing.read)

    def _flows(self, file: CaseFile, declaration: Declaration) -> list[FlowInfo]:
        if file.kind != "script":
            named = declaration.flows or file.header.flows
            chosen = self.selection.flows_for(named, file.header.nightly_flows)
        elif declaration.export:
            chosen = list(dict.fromkeys(self.selection.flows))
        else:
            # A script's own verdict is always worth having.
            return [SCRIPT]
        # Only a case that names it has a file for `pte`.
        unsuited = {SCRIPT.name, PTE.name} - ({PTE.name} & {*declaration.flows, *file.header.flows})
        try:
            flows = [self._finder.find(n, [file.path]) for n in chosen if n not in unsuited]
        except UsageError as error:
            raise UsageError(f"{file.path}: case {declaration.name}: {error}") from None
        return [flow for flow in flows if self.selection.runs_on in (None, flow.runs_on)]


def of_shard(
    cells: Sequence[CellPlan], shard: tuple[int, int], durations: Durations
) -> list[CellPlan]:
    """A case's flows stay together, since they share its export."""
    seconds: dict[str, float | None] = {cell.case: None for cell in cells}
    for cell in cells:
        if cell.name in durations:
            seconds[cell.case] = (seconds[cell.case] or 0) + durations[cell.name]
    chosen = shards.split(seconds, shard[1])
    return [cell for cell in cells if chosen[cell.case] == shard[0]]


def longest_first(cells: Sequence[CellPlan], durations: Durations) -> list[CellPlan]:
    """By file and then by case, so that each is imported and exported once."""
    totals: dict[object, float] = defaultdict(float)
    for cell in cells:
        totals[cell.case] += durations.get(cell.name, 1.0)
    for cell in cells:
        totals[cell.file] = max(totals[cell.file], totals[cell.case])
    return sorted(cells, key=lambda c: (-totals[c.file], c.file.path, -totals[c.case], c.case))
