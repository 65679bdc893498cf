"""Judges a night's shard: as `harness run` does, but a flow's first night is its baseline."""

from dataclasses import replace
from pathlib import Path

from harness.analysis.baselines import Baselines, base_flow
from harness.errors import ExitStatus
from harness.history import History
from harness.records import Status
from harness.runner.output.summary import Summary


def flows_run(history: History, platform: str) -> set[str]:
    """Those that have had a verdict on the platform."""
    rows = (row for s in history.stacks() if s.platform == platform for row in history.rows(s))
    flows = {row.cell[1] for row in rows if row.status not in (Status.SKIPPED, Status.ERROR)}
    return set(map(base_flow, flows))


def apply_baselines(summary: Summary, results: Path, flows_run_before: set[str]) -> None:
    baselines = Baselines(results)
    steady = [row for row in summary.rows if not row.result.flaky]
    baselines.record(
        [
            row.result.outcome
            for row in steady
            if row.status == ExitStatus.FAILURES or row.result.outcome.status.is_success
        ],
        flows_run_before,
    )
    for index, row in enumerate(summary.rows):
        outcome = row.result.outcome
        if row.status == ExitStatus.FAILURES and (
            entry := baselines.accepting(outcome, outcome.stack)
        ):
            summary.rows[index] = replace(row, status=ExitStatus.OK, accepted=str(entry))
