"""Runs a night's shard, with the files' nightly flows. A flow's first night is its baseline."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness.analysis.baselines import Baselines, base_flow
from harness.errors import ExitStatus
from harness.history import History
from harness.nightly import layout
from harness.project import Project
from harness.records import Status
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.runner.output.summary import Summary
from harness.runner.sweep import start_summary, sweep
from harness.stacks.settings import StackConfig


def run_job(
    project: Project,
    history: History,
    stack: str,
    shard: tuple[int, int],
    only_native: bool,
    workers: int | None,
) -> Summary:
    platform = StackConfig.of(project).platform
    system = platform.partition("-")[0] if only_native else None
    explored = tuple(sorted((project.results / layout.EXPLORED).glob("*.py")))
    selection = Selection(
        everything=True, shard=shard, runs_on=system, added=explored, nightly=True
    )
    flows_run_before = _flows_run(history, platform)
    engine = Engine(project, history, selection, workers=workers, show_progress=True)
    pins = [engine.stacks.one(stack, "a job")]
    summary = start_summary(engine, pins, baseline=None)
    with closing(engine):
        sweep(engine, pins, rerun=False, summary=summary)
    _apply_baselines(summary, project.results, flows_run_before)
    return summary


def _flows_run(history: History, platform: str) -> set[str]:
    """Those that have had a verdict on the platform."""
    rows = (row for s in history.stacks() if s.platform == platform for row in history.rows(s))
    flows = {row.cell[1] for row in rows if row.status not in (Status.SKIPPED, Status.ERROR)}
    return set(map(base_flow, flows))


def _apply_baselines(summary: Summary, results: Path, flows_run_before: set[str]) -> None:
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
