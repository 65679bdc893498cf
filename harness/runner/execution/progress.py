"""Shows a run while it goes: a bar on a terminal, and a line per cell in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.runner.results import Result


class Progress:
    """Of the cells of one call to the engine. `bar` is None where there is no terminal."""

    def __init__(self, label: str, visible: bool, bar: Any = None) -> None:
        self._label, self._visible, self._bar = label, visible, bar
        self._done = self._total = 0

    def expect(self, cells: int, known: int) -> None:
        self._total = cells
        line = f"{self._label}: {cells} to run"
        self._show(f"{line}, {known} known" if known else line, "warming up")

    def add(self, result: Result) -> None:
        self._done += 1
        outcome = result.outcome
        text = f"{outcome.case} {outcome.flow}: {outcome.state}"
        text += ", already known" if result.cached else ""
        self._show(f"[{self._done:{len(str(self._total))}}/{self._total}] {text}", text)

    def _show(self, line: str, beside_bar: str) -> None:
        if self._bar:
            (task,) = self._bar.task_ids
            self._bar.update(task, total=self._total, completed=self._done, last=beside_bar)
        elif self._visible:
            print(line, file=sys.stderr)


@contextmanager
def showing(label: str, visible: bool) -> Iterator[Progress]:
    if not (visible and sys.stderr.isatty()):
        yield Progress(label, visible)
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[last]}", markup=False),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        bar.add_task(label, total=None, last="getting the stack ready")
        yield Progress(label, visible, bar)
