"""All that a run found: its exit status, and its JSON document."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from harness.analysis import fingerprint
from harness.analysis.owners import BisectAnswers
from harness.errors import ExitStatus
from harness.records import Status
from harness.runner.output.acceptance import Acceptance, Standing
from harness.runner.results import StackResult


@dataclass
class Summary:
    """The results of every stack of a run, each with its standing."""

    acceptance: Acceptance
    answers: BisectAnswers
    runs: list[StackResult] = field(default_factory=list)
    rows: list[Standing] = field(default_factory=list)
    # Stack name -> why its cells did not run.
    incomplete: dict[str, str] = field(default_factory=dict)
    # A shard may rightly be left with nothing to do.
    sharded: bool = False
    # Stack name -> the native files that its commit changes, which nothing compiled.
    untested: dict[str, list[str]] = field(default_factory=dict)

    # What else a reader should know of the run.
    remarks: list[str] = field(default_factory=list)

    def add(self, run: StackResult) -> None:
        self.runs.append(run)
        self.rows += [self.acceptance.standing(run.results[c], run) for c in sorted(run.results)]

    @property
    def nothing_ran(self) -> bool:
        idle = all(row.result.outcome.status is Status.SKIPPED for row in self.rows)
        return idle and not self.sharded

    @property
    def status(self) -> ExitStatus:
        if self.incomplete or self.nothing_ran or any(run.broken for run in self.runs):
            return ExitStatus.INCOMPLETE
        return max((row.status for row in self.rows), default=ExitStatus.OK)

    def document(self) -> dict[str, Any]:
        broken = {run.stack.name: run.broken.message for run in self.runs if run.broken}
        document = {"outcomes": list(self._outcomes()), "incomplete": self.incomplete | broken}
        return document | ({"untested_native_files": self.untested} if self.untested else {})

    def _outcomes(self) -> Iterator[dict[str, Any]]:
        for row in self.rows:
            outcome = row.result.outcome
            failure = outcome.failure
            yield {
                "case": outcome.case,
                "flow": outcome.flow,
                "stack": outcome.stack.name,
                "versions": outcome.stack.versions | outcome.extra_versions,
                "status": outcome.status,
                "stage": outcome.stage,
                "fingerprint": fingerprint(outcome),
                "message": _message(failure.kind, failure.message)
                if failure
                else "; ".join(outcome.notes) or None,
                "metrics": msgspec.structs.asdict(outcome.metrics),
                "cached": row.result.cached,
                "repeated_because": row.result.repeated_because or None,
                "flaky": row.result.flaky,
                "accepted": row.accepted is not None,
                "regressions": row.regressions,
                "notes": outcome.notes,
                "vacuous": outcome.vacuous,
                "reused_from": outcome.reused_from,
            }


def _message(kind: str, message: str) -> str:
    return message if kind == "Mismatch" else f"{kind}: {message}"
