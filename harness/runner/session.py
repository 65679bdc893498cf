"""`pytest cases/`: the run that `harness run` makes, inside the user's own pytest session."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pytest

from harness.analysis import explain
from harness.errors import HarnessError, UsageError
from harness.history import History
from harness.project import Project
from harness.records import Status
from harness.redaction import redact
from harness.runner import table
from harness.runner.batch import Batch
from harness.runner.casefile import CaseFile
from harness.runner.cell import shown_path
from harness.runner.confirming import confirm
from harness.runner.dispatch import Dispatch, node_id
from harness.runner.engine import Engine
from harness.runner.request import choose_pins, start_summary
from harness.runner.results import Result
from harness.runner.selection import Selection, python_files_under
from harness.runner.shards import parse_shard
from harness.stacks import Pin


class PytestRun:
    """A pytest plugin for the controller. Plans at once, since xdist's workers need the plan."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._resources = ExitStack()
        self._dispatch = Dispatch(self._describe)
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
            project, history, selection, workers=workers, timeout=options.cell_timeout
        )
        pins = choose_pins(self._engine.stacks, options.stack, options.python)
        self._summary = start_summary(self._engine, pins, options.baseline)
        for pin in pins:
            batch = self._batches[pin] = self._engine.batch(pin, rerun=options.rerun)
            self._resources.enter_context(closing(batch.site))
            self._add(batch)
        if not any(batch.matched for batch in self._batches.values()):
            raise self._engine.nothing_matched()

    def _refuse_tests(self, paths: Iterable[Path]) -> None:
        """Cells take the place of pytest's collection, so these would be left out unnoticed."""
        patterns = self._config.getini("python_files")
        for path in paths:
            for file in python_files_under(path) if path.is_dir() else filter(Path.is_file, [path]):
                if any(map(file.match, patterns)) and CaseFile(file).kind != "cases":
                    raise UsageError(
                        f"{file} is a pytest file, and a session that runs cases runs no tests; "
                        "start pytest once for each"
                    )

    def _add(self, batch: Batch) -> None:
        def name(file: Path, case: str, flow: str) -> str:
            shown = shown_path(file, self._config.rootpath)
            return node_id(shown, f"{case}@{batch.site.stack.name}", flow)

        batch.plan()
        listing_only = self._config.option.collectonly
        for planned, task in [(p, None) for p in batch.pending] if listing_only else batch.tasks():
            self._dispatch.add(
                name(planned.cell.file.path, *planned.cell.name), batch, planned, task
            )
        for cell, result in batch.result.results.items():
            self._dispatch.add(name(result.file, *cell), batch, result, None)

    def _describe(self, result: Result, report: pytest.TestReport) -> None:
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
                for pin, batch in self._batches.items():
                    batch.site.close()
                    confirm(self._engine, pin, batch.result)
                    self._summary.add(batch.result)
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
