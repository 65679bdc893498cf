"""How far each flow can go on one stack and this machine."""

from harness.redaction import redact
from harness.runner.client.messages import Step
from harness.runner.collect.flows import FlowInfo
from harness.runner.execution.live_stack import LiveStack
from harness.runner.execution.planning import FlowUnavailable, flow_layer
from harness.runner.results import FlowAbility


def ability(flow: FlowInfo, live: LiveStack) -> FlowAbility:
    """Installs the flow's requirements and asks its hooks. No model is lowered."""
    try:
        layer = flow_layer(flow, live, live.project.cases)
    except FlowUnavailable as reason:
        return FlowAbility(flow.name, "skipped", str(reason))
    live.start(warm=[])
    found = live.perform(live.task(Step("ability", {"flow": flow.ref}), layer))
    added = {package.name: package.version for package in layer.packages} if layer else {}
    if found.fault:
        cause = redact(live.shorten_paths(f"{found.fault.kind}: {found.fault.message}"))
        return FlowAbility(flow.name, "broken", cause, added)
    if found.missing:
        return FlowAbility(flow.name, "skipped", found.missing, added)
    if why_not := found.value["cannot_run"]:
        return FlowAbility(flow.name, "lowers", why_not, added)
    return FlowAbility(flow.name, "runs", "", added)
