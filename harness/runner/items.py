"""Cells as pytest items. This side runs in each xdist worker, and knows nothing but its tasks."""

import os
import threading
import time
from pathlib import Path
from typing import Any

import msgspec
import pytest

from harness.runner.tasks import Task
from harness.runner.worker import Worker

REPORT = "harness-report"


class Entry(msgspec.Struct):
    # `file::case::flow`: xdist's loadscope then keeps the flows of a case on one worker.
    nodeid: str
    # None if the outcome is known already.
    task: Task | None


class CellItem(pytest.Item):
    def __init__(self, *, task: Task | None, worker: Worker, **options: Any) -> None:
        super().__init__(**options)
        self.task = task
        self.following: Task | None = None
        self._worker = worker

    def runtest(self) -> None:
        if self.task:
            report = self._worker.run(self.task, self.following)
            self.user_properties.append((REPORT, msgspec.json.encode(report).decode()))

    def reportinfo(self) -> tuple[Path, int, str]:
        file, _, name = self.nodeid.partition("::")
        # pytest would print the dots of a name that ends the node id as `::`.
        return self.config.rootpath / file, 0, name.replace("::", " ")


class Items:
    """A pytest plugin that stands in for collection."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._worker = Worker()

    def pytest_collection(self, session: pytest.Session) -> bool:
        items: list[pytest.Item] = [
            CellItem.from_parent(
                session,
                name=entry.nodeid,
                nodeid=entry.nodeid,
                task=entry.task,
                worker=self._worker,
            )
            for entry in self._entries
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


def serve(config: pytest.Config, job: bytes) -> None:
    """Make this xdist worker run the cells of `job`."""
    config.pluginmanager.register(Items(msgspec.json.decode(job, type=list[Entry])))
    _exit_with_parent()


def _exit_with_parent() -> None:
    """xdist leaves a worker running for a while after its controller was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
