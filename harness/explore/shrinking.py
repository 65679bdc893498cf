"""Cuts a failing program down, in the generator's own form."""

import time

from harness.explore.running import ProgramOutcome, ProgramRunner
from harness.explore.triage import cause_key
from harness.generator.program import PLAINER, Program
from harness.records import Outcome
from harness.repro.sameness import alike
from harness.repro.search import reductions


def shrink(runner: ProgramRunner, original: ProgramOutcome, deadline: float) -> ProgramOutcome:
    """The smallest program that is found to fail in the same way, and not on the baseline."""
    best, tried = original, {original.program}

    def fails(program: Program) -> bool:
        nonlocal best
        if program in tried or time.monotonic() > deadline:
            return False
        tried.add(program)
        (found,) = runner.run([(program, [original.outcome.flow])])
        if _is_same(original.outcome, found.outcome) and runner.regressions([found]):
            best = found
        return best is found

    whole = original.program
    for _ in reductions(whole.statements, lambda some: fails(whole.part(some))):
        pass
    for plainer in PLAINER:
        fails(plainer(best.program))
    return best


def _is_same(original: Outcome, smaller: Outcome) -> bool:
    """A wrong result may not move to another operator, which would be another bug."""
    places = {one.failure.diverges_at for one in (original, smaller) if one.failure}
    is_alike = alike(original, smaller) and len(places - {""}) <= 1
    return is_alike or (smaller.status.is_failure and cause_key(original) == cause_key(smaller))
