"""Spends a time budget on new programs, and on the causes of their failures."""

import itertools
import re
import time
from bisect import insort
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path

import msgspec

from harness.analysis import explain, fingerprint, signature
from harness.errors import IncompleteError, UsageError
from harness.explore.findings import ExplorationReport, NewFailure
from harness.explore.running import ProgramOutcome, ProgramRunner
from harness.explore.shrinking import shrink
from harness.explore.triage import Harm, all_known, cause_key, is_borderline
from harness.generator import generate
from harness.generator.source import case_source
from harness.generator.themes import THEMES
from harness.records import Outcome, Stage, Status
from harness.repro.sameness import alike

# About what it takes to shrink and verify a cause, and the most of the budget that goes to that.
_SECONDS_PER_CAUSE, _SHARE_FOR_CAUSES = 20, 0.55
_SECONDS_PER_BATCH = 30
# However short the budget, the worst cause gets this long.
_SECONDS_FOR_FIRST_CAUSE = 60
_OWN_FLOWS = sorted({flow for theme in THEMES for flow in theme.flows})


class Exploration:
    """One run of `harness explore`. It writes a case file and a repro for each cause into `out`."""

    def __init__(
        self, runner: ProgramRunner, seed: int, out: Path, tell: Callable[[str], None]
    ) -> None:
        self._runner, self._out, self._tell = runner, out, tell
        self._programs = (generate(seed, number) for number in itertools.count())
        self._known = all_known(runner.engine.project)
        self._baseline = runner.engine.stacks.identify(runner.baseline) if runner.baseline else None
        baseline = runner.baseline.name if runner.baseline else None
        self._report = ExplorationReport(stack=runner.pin.name, baseline=baseline, seed=seed)
        # A cause -> the shortest program that has it.
        self._waiting: dict[Hashable, ProgramOutcome] = {}
        # The causes and fingerprints that have had their turn.
        self._handled: set[Hashable] = set()
        self._shrunk: list[ProgramOutcome] = []

    def run(self, seconds: float) -> ExplorationReport:
        """The time counts from when the stacks are ready."""
        self._warm_up()
        deadline, for_causes = time.monotonic() + seconds, seconds * _SHARE_FOR_CAUSES
        while (left := deadline - time.monotonic()) > 0 or not self._report.programs:
            spent = seconds - left - self._report.search_seconds
            reserve = max(min(len(self._waiting) * _SECONDS_PER_CAUSE, for_causes - spent), 0)
            # Plain errors wait for the end, in case worse turns up.
            is_grave = any(Harm.of(one.outcome).is_grave for one in self._waiting.values())
            if reserve and (is_grave or left <= reserve):
                self._work_out_worst(deadline)
            else:
                self._search(min(left - reserve, _SECONDS_PER_BATCH))
        if self._waiting and not self._report.findings:
            self._work_out_worst(time.monotonic() + _SECONDS_FOR_FIRST_CAUSE)
        for failure in self._waiting.values():
            self._record(failure, with_script=False)
        return self._report

    def _warm_up(self) -> None:
        """A probe warms up for the flows of its first run, so that run has them all."""
        whole = generate(0, 0)
        first = [(whole.part(whole.statements[:1]), self._runner.flows or _OWN_FLOWS)]
        for pin in filter(None, (self._runner.pin, self._runner.baseline)):
            self._tell(f"getting {pin.name} ready")
            outcomes = [outcome for _, outcome in self._runner.run(first, pin)]
            if all(outcome.status is Status.SKIPPED for outcome in outcomes):
                raise IncompleteError(f"nothing can run on {pin.name}: {outcomes[0].notes[-1]}")

    def _search(self, seconds: float) -> None:
        """Try as many new programs as should fit."""
        report, started = self._report, time.monotonic()
        fitting = seconds * report.programs / report.search_seconds if report.programs else 0
        programs = list(
            itertools.islice(self._programs, max(min(int(fitting), 4 * report.programs), 2))
        )
        cells, failures = Counter(report.cells), []
        for one in self._runner.run([(p, self._runner.flows or [p.flow]) for p in programs]):
            report.compared += one.outcome.stage is Stage.COMPARE
            if dismissal := self._dismissal(one.outcome):
                cells[dismissal] += 1
            else:
                failures.append(one)
        new = self._runner.regressions(failures)
        cells += Counter({"new": len(new), "not right on the baseline": len(failures) - len(new)})
        for one in new:
            if not self._is_explained(one):
                cause = cause_key(one.outcome)
                self._waiting[cause] = min(self._waiting.get(cause, one), one, key=_urgency)
        report.cells = dict(cells.most_common())
        report.programs += len(programs)
        report.search_seconds += time.monotonic() - started
        causes = len(self._waiting) + len(report.findings) + len(report.unverified)
        self._tell(f"programs: {report.programs:,}; new causes: {causes}")

    def _dismissal(self, outcome: Outcome) -> str | None:
        """Why it is not worth a look, if so."""
        if not (outcome.status.is_failure and (failure := outcome.failure)):
            return "vacuous" if outcome.vacuous else str(outcome.status)
        # The message tells of one output alone.
        if len({one.output for one in failure.wrong_outputs}) <= 1 and is_borderline(
            failure.message
        ):
            return "borderline"
        # To refuse what the baseline ran is a regression.
        if Harm.of(outcome) is Harm.REFUSAL and not self._baseline:
            return "refused"
        return "known" if self._known.has_cause(outcome, new_since=self._baseline) else None

    def _is_explained(self, failure: ProgramOutcome) -> bool:
        is_handled = not self._handled.isdisjoint(_keys(failure))
        return is_handled or any(_explains(small, failure) for small in self._shrunk)

    def _work_out_worst(self, deadline: float) -> None:
        failure = min(self._waiting.values(), key=_urgency)
        small = shrink(self._runner, failure, deadline)
        is_new = self._handled.isdisjoint(_keys(small)) and not self._dismissal(small.outcome)
        self._handled |= _keys(failure) | _keys(small)
        self._shrunk.append(small)
        self._waiting = {k: one for k, one in self._waiting.items() if not self._is_explained(one)}
        if is_new:
            self._record(small, with_script=True)

    def _record(self, failure: ProgramOutcome, with_script: bool) -> None:
        program, outcome = failure = _named_for_flow(failure)
        folder = self._out / program.name
        is_verified = with_script and self._verify(failure, folder)
        file = self._out / f"{program.name}.py"
        self._out.mkdir(parents=True, exist_ok=True)
        file.write_text(case_source([(program, [outcome.flow])]), encoding="utf-8")
        found = NewFailure(
            fingerprint=fingerprint(outcome) or "",
            harm=Harm.of(outcome),
            case=program.name,
            flow=outcome.flow,
            message=explain(outcome).cause,
            code=[line for one in program.statements for line in one.code.splitlines()],
            case_file=str(file),
            script=str(folder / "repro.py") if is_verified else None,
        )
        listed = self._report.findings if is_verified else self._report.unverified
        insort(listed, found, key=lambda one: one.harm.rank)
        if with_script:
            self._tell(f"{'verified' if is_verified else 'not verified'}: {found.message}")

    def _verify(self, failure: ProgramOutcome, folder: Path) -> bool:
        try:
            return self._runner.reproduce(failure, folder).verified
        except UsageError as error:
            self._tell(str(error))
            return False


def _keys(failure: ProgramOutcome) -> set[Hashable]:
    return {cause_key(failure.outcome), fingerprint(failure.outcome)}


def _urgency(failure: ProgramOutcome) -> tuple[int, int]:
    return Harm.of(failure.outcome).rank, len(failure.program.statements)


def _explains(small: ProgramOutcome, other: ProgramOutcome) -> bool:
    """A failure that names no operator is put down to a like one whose operators it all has."""
    found = signature(other.outcome)
    inner, outer = ({one.operator for one in w.program.statements} for w in (small, other))
    return bool(found and found.scope) and inner <= outer and alike(small.outcome, other.outcome)


def _named_for_flow(failure: ProgramOutcome) -> ProgramOutcome:
    """One program may fail on two flows, and no two cases may share a name."""
    program, outcome = failure
    name = re.sub(r"\W", "_", f"{program.name}_{outcome.flow}")
    return ProgramOutcome(replace(program, name=name), msgspec.structs.replace(outcome, case=name))
