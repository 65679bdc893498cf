"""`pytest cases/`: the run that `harness run` makes, inside the user's own pytest session."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from harness.analysis import explain
from harness.analysis.rows import Cell
from harness.errors import HarnessError, UsageError
from harness.history import History
from harness.project import Project
from harness.records import Status
from harness.redaction import redact
from harness.runner.client.messages import Task, Transcript
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.cell import CellPlan, shown_path
from harness.runner.collect.selection import Selection, python_files_under
from harness.runner.collect.shards import parse_shard
from harness.runner.engine import Engine
from harness.runner.execution.batch import Batch, Order
from harness.runner.output import table
from harness.runner.results import Result
from harness.runner.spread.dispatch import Dispatch
from harness.runner.sweep import choose_pins, conclude, start_summary
from harness.stacks import Pin


class PytestRun:
    """A pytest plugin for the controller. Plans at once, since xdist's workers need the plan."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._resources = ExitStack()
        self._tasks: dict[str, Task | None] = {}
        self._cells: dict[str, tuple[Batch, CellPlan | Result]] = {}
        self._dispatch = Dispatch(self._tasks, self._describe, self._end_probes)
        self._batches: dict[Pin, Batch] = {}
        config.add_cleanup(self._resources.close)
        with _errors_as_exits():
            self._plan(config.option)
        config.pluginmanager.register(self._dispatch)

    def _plan(self, options: Any) -> None:
        project = Project.find()
        history = self._resources.enter_context(History.open(options.db or project.database))
        targets = [argument.partition("::") for argument in options.file_or_dir]
        self._refuse_tests(Path(path) for path, _, _ in targets)
        selection = Selection(
            paths=tuple(Path(path) for path, _, _ in targets),
            flows=tuple(options.flow),
            keyword=options.keyword,
            tags=tuple(options.tag),
            everything=options.all,
            shard=parse_shard(options.shard),
            names=tuple((Path(path).resolve(), name) for path, _, name in targets if name),
        )
        workers = getattr(options, "numprocesses", None) or 1
        self._engine = Engine(
            project,
            history,
            selection,
            workers=workers,
            timeout=options.cell_timeout,
            measure=options.measure,
        )
        pins = choose_pins(self._engine.stacks, options.stack, options.python)
        self._summary = start_summary(self._engine, pins, options.baseline)
        for pin in pins:
            batch = self._engine.batch(pin, Order(rerun=options.rerun))
            self._batches[pin] = self._resources.enter_context(batch)
            self._add(self._batches[pin])
        if not any(batch.matched for batch in self._batches.values()):
            raise self._engine.nothing_matched()

    def _refuse_tests(self, paths: Iterable[Path]) -> None:
        """Cells take the place of pytest's collection, so these would be left out unnoticed."""
        patterns = self._config.getini("python_files")
        for path in paths:
            for file in python_files_under(path) if path.is_dir() else filter(Path.is_file, [path]):
                if any(map(file.match, patterns)) and CaseFile(file, path).kind != "cases":
                    raise UsageError(
                        f"{file} is a pytest file, and a session that runs cases runs no tests; "
                        "start pytest once for each"
                    )

    def _add(self, batch: Batch) -> None:
        def add(file: Path, name: Cell, cell: CellPlan | Result, task: Task | None) -> None:
            shown = shown_path(file, self._config.rootpath)
            nodeid = f"{shown}::{name[0]}@{batch.live.stack.name}::{name[1]}"
            self._tasks[nodeid], self._cells[nodeid] = task, (batch, cell)

        batch.plan()
        listing_only = self._config.option.collectonly
        for cell, task in [(c, None) for c in batch.pending] if listing_only else batch.tasks():
            add(cell.file.path, cell.name, cell, task)
        for name, result in batch.result.results.items():
            add(result.file, name, result, None)

    def _end_probes(self) -> None:
        for batch in self._batches.values():
            batch.live.close()

    def _describe(self, report: pytest.TestReport, transcript: Transcript) -> None:
        batch, cell = self._cells[report.nodeid]
        (result,) = [cell] if isinstance(cell, Result) else batch.record([(cell, transcript)])
        outcome, standing = result.outcome, self._summary.acceptance.standing(result)
        if standing.status:
            report.outcome = "failed"
            cause = explain(outcome).cause if outcome.failure else "; ".join(standing.regressions)
            details = outcome.failure.traceback if outcome.failure else ""
            report.longrepr = f"{outcome.status} at {outcome.stage}: {cause}\n\n{details}".strip()
        elif standing.accepted:
            report.outcome, report.wasxfail = "skipped", standing.accepted
            report.longrepr = explain(outcome).cause
        elif outcome.status is Status.SKIPPED:
            report.outcome = "skipped"
            report.longrepr = (str(result.file), 1, "; ".join(outcome.notes))
        report.harness_status = outcome.status  # type: ignore[attr-defined]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        lowered = report.passed and getattr(report, "harness_status", None) is Status.LOWERED
        return ("lowered", "l", "LOWERED") if lowered else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        finished = yield
        if not session.config.option.collectonly:
            with _errors_as_exits():
                self._end_probes()
                for pin, batch in self._batches.items():
                    conclude(self._engine, pin, batch.result, self._summary)
        return finished

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if isinstance(error := self._dispatch.error, HarnessError):
            session.exitstatus = error.status
        elif self._summary.runs:
            session.exitstatus = self._summary.status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary.runs:
            terminalreporter.section("export-harness")
            width = self._config.get_terminal_writer().fullwidth
            terminalreporter.write_line(table.render(self._summary, width).plain)


@contextmanager
def _errors_as_exits() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        pytest.exit(redact(str(error)), error.status)
