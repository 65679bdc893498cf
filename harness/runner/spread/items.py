"""Tasks as pytest items. This side runs in each xdist worker, and knows nothing else."""

import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import pytest

from harness.runner.client.messages import Task
from harness.runner.client.worker import Worker
from harness.runner.spread import JOB

TRANSCRIPT = "harness-transcript"


class CellItem(pytest.Item):
    """One cell. It has no task if its outcome is known already."""

    def __init__(self, *, task: Task | None, worker: Worker, **options: Any) -> None:
        super().__init__(**options)
        self.task = task
        self.following: Task | None = None
        self._worker = worker

    def runtest(self) -> None:
        if self.task:
            transcript = self._worker.run(self.task, self.following)
            self.user_properties.append((TRANSCRIPT, msgspec.json.encode(transcript).decode()))

    def reportinfo(self) -> tuple[Path, int, str]:
        file, _, name = self.nodeid.partition("::")
        # pytest would print the dots of a name that ends the node id as `::`.
        return self.config.rootpath / file, 0, name.replace("::", " ")


class Items:
    """A pytest plugin that stands in for collection."""

    def __init__(self, tasks: Mapping[str, Task | None]) -> None:
        self._tasks = tasks
        self._worker = Worker()

    def pytest_collection(self, session: pytest.Session) -> bool:
        items: list[pytest.Item] = [
            CellItem.from_parent(session, name=name, nodeid=name, task=task, worker=self._worker)
            for name, task in self._tasks.items()
        ]
        # The plan has applied -k already, and -m is for the project's own tests.
        session.config.option.keyword = session.config.option.markexpr = ""
        hook = session.config.hook
        hook.pytest_collectreport(report=pytest.CollectReport("", "passed", None, [*items]))
        hook.pytest_collection_modifyitems(session=session, config=session.config, items=items)
        session.items, session.testscollected = items, len(items)
        hook.pytest_collection_finish(session=session)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: CellItem, nextitem: CellItem | None) -> None:
        item.following = nextitem.task if nextitem else None

    def pytest_sessionfinish(self) -> None:
        self._worker.close()


def pytest_configure(config: pytest.Config) -> None:
    """Make an xdist worker run the tasks that its controller sent."""
    if job := getattr(config, "workerinput", {}).get(JOB):
        config.pluginmanager.register(Items(msgspec.json.decode(job, type=dict[str, Task | None])))
        _exit_with_parent()


def _exit_with_parent() -> None:
    """xdist leaves a worker running for a while after its controller was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
