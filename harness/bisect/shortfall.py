"""Whether a bisect reached its answer, which decides its exit status."""

from collections.abc import Sequence

from harness.analysis import explain
from harness.analysis.verdicts import is_machine_fault
from harness.bisect.findings import BisectResult
from harness.bisect.observations import Observations
from harness.errors import ExitStatus
from harness.records import Status
from harness.stacks import Pin


def shortfall(
    answer: BisectResult, seen: Observations, ends: Sequence[Pin], obstacles: Sequence[str]
) -> tuple[ExitStatus, str] | None:
    """The status and its reason, unless it is OK. `obstacles` are those of the commit search."""
    records = {pin.name: record for pin, record in seen.records.items()}
    for finding in answer.findings:
        for name, reason in finding.untested.items():
            if records[name].was_hindered(finding.cell):
                return ExitStatus.INCOMPLETE, f"{name} might narrow the range: {reason}"
    if obstacles:
        return ExitStatus.INCOMPLETE, f"no commit was found: {obstacles[0]}"
    if answer.findings or any(trail.flaky_on for trail in answer.trails):
        return None
    for pin in ends:
        if reason := records[pin.name].unusable:
            return ExitStatus.INCOMPLETE, f"{pin.name}, an end of the range: {reason}"
    outcomes = [r.outcome for rec in records.values() for r in rec.results.values() if r]
    judged = [outcome for outcome in outcomes if outcome.status is not Status.SKIPPED]
    if fault := next(filter(is_machine_fault, judged), None):
        return ExitStatus.INCOMPLETE, f"{fault.stack.name}: {explain(fault).cause}"
    if judged and all(outcome.status is Status.ERROR for outcome in judged):
        return ExitStatus.USAGE, f"{judged[0].case} is faulty: {explain(judged[0]).cause}"
    if not answer.unchanged:
        return ExitStatus.INCOMPLETE, "no cell could be tested on two stacks"
    return None
