"""What a cell needs on one stack, and whether its outcome follows without running it."""

import dataclasses
from dataclasses import dataclass

from harness.runner.cell import Cell
from harness.runner.site import Site
from harness.runner.tasks import Fault, Report
from harness.stacks import Layer, Unresolvable


@dataclass(frozen=True)
class Planned:
    cell: Cell
    layer: Layer | None
    reuse_key: str
    # Set if the outcome follows without running anything.
    foregone: Report | None = None


def plan_cell(cell: Cell, site: Site) -> Planned:
    if reason := cell.unmet_need(site.stack):
        return _foregone(cell, Report(value={"missing": reason}))
    folder = cell.file.path.parent
    own = (
        ()
        if cell.old_file
        else (*cell.file.dependencies_on(site.stack), *cell.declaration.requires)
    )
    try:
        layer = site.layer(own, folder)
    except Unresolvable as error:
        fault = Fault(kind="Unresolvable", message=str(error), case_fault=True)
        return _foregone(cell, Report(fault=fault))
    if cell.flow.requires:
        torch = ".".join(site.stack.versions.get("torch", "").split(".")[:2])
        wanted = [requirement.replace("{torch}", torch) for requirement in cell.flow.requires]
        try:
            layer = site.layer((*own, *wanted), folder)
        except Unresolvable:
            reason = f"there is no {' and '.join(wanted)} for this stack"
            return _foregone(cell, Report(value={"missing": reason}))
    if layer and (local := tuple(p.wheel.contents for p in layer.packages if p.wheel)):
        cell = dataclasses.replace(cell, local_packages=local)
    return Planned(cell, layer, cell.reuse_key(layer.key if layer else None))


def _foregone(cell: Cell, report: Report) -> Planned:
    return Planned(cell, None, cell.reuse_key(None), report)
