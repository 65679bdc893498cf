"""Whose a failure is: what a bisect found, or else the package whose code raised."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.analysis.bisections import Bisection
from harness.analysis.changes import PROGRESS, ChangeKind
from harness.analysis.fingerprints import fingerprint, is_ending, unlocated
from harness.analysis.rows import StoredHistory
from harness.analysis.verdicts import is_machine_fault, settle
from harness.packages import REPOSITORIES
from harness.records import Failure, Outcome, Stage, Status
from harness.tracebacks import frames_of

# Fingerprint -> the bisections that named a package for it.
BisectAnswers = Mapping[str, Sequence[Bisection]]
NO_ANSWERS: BisectAnswers = {}
_REWRITING = (Stage.QUANTIZE, Stage.LOWER, Stage.SERIALIZE)
# The files of torch that only call an operator, a module or the nodes of a graph.
_CALLING = re.compile(r"/torch/(_ops|nn/modules/module|fx/graph_module|fx/interpreter)\.py$")


def bisect_answers(source: StoredHistory, bisections: Iterable[Bisection]) -> BisectAnswers:
    answers = defaultdict(list)
    for found in bisections:
        failing = found.before if found.kind == ChangeKind.FIX else found.after
        runs = source.outcomes(failing, cells=[(found.case, found.flow)]) if found.package else []
        if runs and (cause := fingerprint(settle(runs).outcome)):
            answers[cause].append(found)
    return answers


def owner_of(outcome: Outcome, answers: BisectAnswers = NO_ANSWERS) -> str:
    failure = outcome.failure
    assert failure is not None
    if is_machine_fault(outcome):
        return "the machine"
    if failure.in_own_flow:
        return f"the flow {outcome.flow}"
    if package := _bisected(outcome, answers):
        return package
    if outcome.brought_by:
        return outcome.brought_by
    if outcome.status == Status.ERROR:
        return "the case"
    # Where a program crashes, or is found to be wrong, says nothing of who made it so.
    is_late = PROGRESS[outcome.stage] > PROGRESS[Stage.EXPORT]
    if outcome.stage == Stage.COMPARE or (is_ending(failure) and is_late):
        return _tested_package(outcome, failure)
    return _raising_package(outcome, failure) or _tested_package(outcome, failure)


def _bisected(outcome: Outcome, answers: BisectAnswers) -> str | None:
    """A failure can come back. The answer is that for the last time it came before this stack."""

    def relevance(found: Bisection) -> tuple[object, ...]:
        brought_it = found.kind != ChangeKind.FIX and found.after.day <= outcome.stack.day
        return brought_it, found.after.day, found.created

    for cause in filter(None, map(fingerprint, (outcome, unlocated(outcome)))):
        if cause in answers:
            return max(answers[cause], key=relevance).package
    return None


def _raising_package(outcome: Outcome, failure: Failure) -> str | None:
    """Helpers that come with the stack, such as sympy, raise on behalf of their caller."""
    candidates = {*REPOSITORIES, *outcome.extra_versions, failure.flow_owner} - {""}
    frames = frames_of(failure.traceback, failure.kind, failure.message)
    if outcome.stage in _REWRITING and failure.flow_owner:
        # The model ran in eager, so an operator that refuses its arguments got them from a rewrite.
        frames = [frame for frame in frames if not _CALLING.search(frame.file)]
    packages = (frame.package.lower().replace("_", "-") for frame in reversed(frames))
    return next((package for package in packages if package in candidates), None)


def _tested_package(outcome: Outcome, failure: Failure) -> str:
    if PROGRESS[outcome.stage] <= PROGRESS[Stage.EAGER]:
        return "the case"
    if outcome.stage == Stage.EXPORT:
        return "torch"
    # Older outcomes do not name their flow's package.
    was_compiled = Stage.COMPILE in (outcome.stage, *outcome.metrics.seconds)
    return failure.flow_owner or ("torch" if was_compiled else "executorch")
