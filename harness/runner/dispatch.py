"""The controller's side of a pytest session: hands out tasks, and stores what comes back."""

import contextlib
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import msgspec
import pytest

from harness.errors import HarnessError, IncompleteError
from harness.runner.batch import Batch
from harness.runner.items import REPORT, Entry, Items
from harness.runner.planning import Planned
from harness.runner.plugin import JOB
from harness.runner.results import Result
from harness.runner.tasks import Fault, Report, Task

Listener = Callable[[Result, pytest.TestReport], None]


class Dispatch:
    """A pytest plugin. `listener` hears of each result before pytest's own reporters do."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.entries: list[Entry] = []
        self._cells: dict[str, tuple[Batch, Planned | Result]] = {}
        # pytest would print what a hook raises as an internal error, so it waits here.
        self.error: BaseException | None = None

    def add(self, nodeid: str, batch: Batch, cell: Planned | Result, task: Task | None) -> None:
        self.entries.append(Entry(nodeid, task))
        self._cells[nodeid] = (batch, cell)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not session.config.pluginmanager.has_plugin("dsession"):
            session.config.pluginmanager.register(Items(self.entries))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[JOB] = msgspec.json.encode(self.entries)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from harness.runner.scheduling import ByCase

        return ByCase(config, log)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if (report.when == "call" or report.failed) and self.error is None:
            try:
                self._listener(self._result(report), report)
            except (HarnessError, OSError) as error:
                self.error = error
                raise pytest.exit.Exception(str(error)) from None
        return (yield)

    def pytest_keyboard_interrupt(self) -> None:
        self.error = self.error or KeyboardInterrupt()
        # Workers are waiting for their cells, and xdist waits for the workers.
        for batch in {batch for batch, _ in self._cells.values()}:
            batch.site.close()

    def _result(self, report: pytest.TestReport) -> Result:
        batch, cell = self._cells[report.nodeid]
        if isinstance(cell, Result):
            return cell
        raw = dict(report.user_properties).get(REPORT)
        report.user_properties = [item for item in report.user_properties if item[0] != REPORT]
        if isinstance(raw, str):
            return batch.record(cell, msgspec.json.decode(raw, type=Report))
        fault = Fault(kind="WorkerLost", message=report.longreprtext[-2000:], machine_fault=True)
        return batch.record(cell, Report(fault=fault))


def run_tasks(
    batch: Batch,
    tasks: Sequence[tuple[Planned, Task]],
    workers: int,
    on_result: Callable[[Result], None],
) -> None:
    """In a pytest session of its own, which the project's pytest settings do not reach."""
    dispatch = Dispatch(lambda result, _: on_result(result))
    for planned, task in tasks:
        dispatch.add(node_id(planned.cell.file.path.name, *planned.cell.name), batch, planned, task)
    workers = min(workers, len({planned.cell.case for planned, _ in tasks}))
    arguments = [
        "-c",
        "/dev/null",
        "--rootdir=/",
        "--noconftest",
        "--disable-plugin-autoload",
        "--assert=plain",
    ]
    for unused in ("terminal", "cacheprovider", "capture", "faulthandler", "logging", "warnings"):
        arguments += ["-p", f"no:{unused}"]
    if workers > 1:
        arguments += ["-p", "xdist.plugin", "-p", "harness.runner.plugin", "-n", str(workers)]
    with _without("PYTEST_ADDOPTS", "PYTEST_PLUGINS"), contextlib.redirect_stdout(sys.stderr):
        code = pytest.main(arguments, plugins=[dispatch])
    if dispatch.error:
        raise dispatch.error
    if missing := [
        planned for planned, _ in tasks if planned.cell.name not in batch.result.results
    ]:
        raise IncompleteError(
            f"pytest ended with status {code} before {len(missing)} cells had run"
        )


def node_id(file: str, case: str, flow: str) -> str:
    return f"{file}::{case}::{flow}"


@contextlib.contextmanager
def _without(*variables: str) -> Generator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in variables:
            patch.delenv(name, raising=False)
        yield
