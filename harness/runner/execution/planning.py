"""What a cell needs on one stack, and whether its outcome follows without running it."""

from collections.abc import Mapping
from dataclasses import replace

from harness.runner.client.messages import Fault, Transcript
from harness.runner.collect.cell import CellPlan, unmet_need
from harness.runner.execution.live_stack import LiveStack
from harness.stacks import Unresolvable


def with_requirements(cell: CellPlan, live: LiveStack, held: Mapping[str, str]) -> CellPlan:
    """`held` fixes the versions of packages that the case's requirements bring."""
    stack, folder = live.stack, cell.file.path.parent
    if reason := unmet_need(cell.needs, stack, cell.file.path):
        return replace(cell, foregone=Transcript(value={"missing": reason}))
    own = [] if cell.old_file else [*cell.file.dependencies_on(stack), *cell.declaration.requires]
    own += [f"{name}=={version}" for name, version in held.items()]
    try:
        layer = live.layer(own, folder)
    except Unresolvable as error:
        fault = Fault(kind="Unresolvable", message=str(error), case_fault=True)
        return replace(cell, foregone=Transcript(fault=fault))
    if cell.flow.requires:
        torch = ".".join(stack.versions.get("torch", "").split(".")[:2])
        wanted = [requirement.replace("{torch}", torch) for requirement in cell.flow.requires]
        try:
            layer = live.layer([*own, *wanted], folder)
        except Unresolvable:
            reason = f"there is no {' and '.join(wanted)} for this stack"
            return replace(cell, foregone=Transcript(value={"missing": reason}))
    return replace(cell, layer=layer) if layer else cell
