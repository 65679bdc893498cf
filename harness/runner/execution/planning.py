"""What a cell needs on one stack, and whether its outcome follows without running it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.records import Stack
from harness.runner.client.messages import Fault, Transcript
from harness.runner.collect.cell import CellPlan, unmet_need
from harness.runner.collect.flows import FlowInfo
from harness.runner.execution.live_stack import LiveStack
from harness.stacks import Layer, Unresolvable
from harness.stacks.model import LayerTerms


class FlowUnavailable(Exception):
    """The stack or the machine lacks what a flow needs. The message says what."""


def with_requirements(cell: CellPlan, live: LiveStack, held: Mapping[str, str]) -> CellPlan:
    """`held` fixes the versions of packages that the case's requirements bring."""
    stack, folder = live.stack, cell.file.path.parent
    if unmet := unmet_need(cell.needs, stack, cell.file.path):
        return replace(cell, foregone=Transcript(value={"missing": unmet}))
    own = [] if cell.old_file else [*cell.file.dependencies_on(stack), *cell.declaration.requires]
    own += [f"{name}=={version}" for name, version in held.items()]
    try:
        layer = live.layer(own, folder)
    except Unresolvable as error:
        fault = Fault(kind="Unresolvable", message=str(error), case_fault=True)
        return replace(cell, foregone=Transcript(fault=fault))
    try:
        layer = flow_layer(cell.flow, live, folder, own) or layer
    except FlowUnavailable as reason:
        return replace(cell, foregone=Transcript(value={"missing": str(reason)}))
    return replace(cell, layer=layer) if layer else cell


def flow_layer(
    flow: FlowInfo, live: LiveStack, folder: Path, besides: Sequence[str] = ()
) -> Layer | None:
    """The flow's requirements together with those `besides`. None if it has none."""
    source = Path(flow.ref[0]) if flow.ref else folder
    if reason := unmet_need(flow.needs, live.stack, source):
        raise FlowUnavailable(reason)
    if flow.absent_tools:
        raise FlowUnavailable(f"needs {' and '.join(flow.absent_tools)} on PATH")
    if not (wanted := list(_required(flow, live.stack, source))):
        return None
    try:
        # A later tool may not fit the backend that the stack has.
        return live.layer([*besides, *wanted], folder, LayerTerms(day_first=True, keeps=flow.keeps))
    except Unresolvable:
        raise FlowUnavailable(f"there is no {' and '.join(wanted)} for this stack") from None


def _required(flow: FlowInfo, stack: Stack, source: Path) -> Iterator[str]:
    torch = ".".join(stack.versions.get("torch", "").split(".")[:2])
    for line in flow.requires:
        requirement, *conditions = line.split(" if ")
        if not unmet_need(conditions, stack, source):
            yield requirement.replace("{torch}", torch)


def flows_by_layer(cells: Iterable[CellPlan], live: LiveStack) -> dict[Layer, set[FlowInfo]]:
    """Each layer that some flows need, where a process that has it can go on to their cells."""
    flows = defaultdict(set)
    for cell in cells:
        # Its requirements may be met only together with the case's.
        with suppress(FlowUnavailable):
            layer = flow_layer(cell.flow, live, cell.file.path.parent)
            if layer and cell.layer and cell.layer.extends(layer):
                flows[layer].add(cell.flow)
    return flows
