"""The controller's side of a pytest session: hands out tasks, and passes on what comes back."""

import contextlib
import sys
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import msgspec
import pytest

from harness.errors import HarnessError, IncompleteError
from harness.runner.client.messages import Fault, Task, Transcript
from harness.runner.spread import JOB
from harness.runner.spread.items import TRANSCRIPT, Items
from harness.runner.spread.scheduling import ByCase

_OWN_SESSION = [
    *("-c", "/dev/null", "--rootdir=/", "--noconftest", "--disable-plugin-autoload"),
    "--assert=plain",
    *(f"-pno:{name}" for name in ("terminal", "cacheprovider", "capture", "faulthandler")),
    *("-pno:logging", "-pno:warnings", "-pxdist.plugin", "-pharness.runner.spread.items"),
]


class Dispatch:
    """A pytest plugin that makes an item of each task, by its node id.

    `listener` hears of each item before pytest's own reporters do. `interrupt` must end the
    probes: the workers are waiting for them, and xdist waits for the workers.
    """

    def __init__(
        self,
        tasks: Mapping[str, Task | None],
        listener: Callable[[pytest.TestReport, Transcript], None],
        interrupt: Callable[[], None],
    ) -> None:
        self._tasks = tasks
        self._listener = listener
        self._interrupt = interrupt
        # pytest would print what a hook raises as an internal error, so it waits here.
        self.error: BaseException | None = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not session.config.pluginmanager.has_plugin("dsession"):
            session.config.pluginmanager.register(Items(self._tasks))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[JOB] = msgspec.json.encode(self._tasks)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> ByCase:
        return ByCase(len(config.getoption("tx")))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if (report.when == "call" or report.failed) and self.error is None:
            try:
                self._listener(report, _take_transcript(report))
            except (HarnessError, OSError) as error:
                self.error = error
                raise pytest.exit.Exception(str(error)) from None
        return (yield)

    def pytest_keyboard_interrupt(self) -> None:
        self.error = self.error or KeyboardInterrupt()
        self._interrupt()


def _take_transcript(report: pytest.TestReport) -> Transcript:
    raw = dict(report.user_properties).get(TRANSCRIPT)
    report.user_properties = [item for item in report.user_properties if item[0] != TRANSCRIPT]
    if isinstance(raw, str):
        return msgspec.json.decode(raw, type=Transcript)
    lost = Fault(kind="WorkerLost", message=report.longreprtext[-2000:], machine_fault=True)
    return Transcript(fault=lost)


def run_under_xdist(
    tasks: Sequence[Task],
    cases: Sequence[str],
    workers: int,
    listener: Callable[[int, Transcript], None],
    interrupt: Callable[[], None],
) -> None:
    """In a pytest session of its own, which the project's pytest settings do not reach."""
    waiting = {f"cells::{case}::{index}": index for index, case in enumerate(cases)}
    dispatch = Dispatch(
        {name: tasks[index] for name, index in waiting.items()},
        lambda report, transcript: listener(waiting.pop(report.nodeid), transcript),
        interrupt,
    )
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(sys.stderr):
        for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            patch.delenv(variable, raising=False)
        code = pytest.main([*_OWN_SESSION, f"-n{workers}"], plugins=[dispatch])
    if dispatch.error:
        raise dispatch.error
    if waiting:
        raise IncompleteError(f"pytest ended with status {code} with {len(waiting)} cells to run")
