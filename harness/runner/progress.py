"""Shows a run while it goes: a bar on a terminal, and a line per cell in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.runner.results import Result


class StackProgress:
    def expect(self, cells: int, known: int) -> None:
        pass

    def add(self, result: Result) -> None:
        pass


class Progress:
    """Shows nothing."""

    @contextmanager
    def stack(self, name: str, fresh: bool) -> Iterator[StackProgress]:
        yield StackProgress()


class Visible(Progress):
    @contextmanager
    def stack(self, name: str, fresh: bool) -> Iterator[StackProgress]:
        label = f"{name}, in fresh processes" if fresh else name
        if not sys.stderr.isatty():
            yield _Lines(label)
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
            task = bar.add_task(label, total=None, last="getting the stack ready")

            class Bar(StackProgress):
                def expect(self, cells: int, known: int) -> None:
                    bar.update(task, total=cells, last="warming up")

                def add(self, result: Result) -> None:
                    bar.update(task, advance=1, last=_line(result))

            yield Bar()


class _Lines(StackProgress):
    def __init__(self, label: str) -> None:
        self._label = label
        self._done = self._total = 0

    def expect(self, cells: int, known: int) -> None:
        self._total = cells
        print(f"{self._label}: {cells} to run" + f", {known} known" * bool(known), file=sys.stderr)

    def add(self, result: Result) -> None:
        self._done += 1
        print(
            f"[{self._done:{len(str(self._total))}}/{self._total}] {_line(result)}", file=sys.stderr
        )


def _line(result: Result) -> str:
    outcome = result.outcome
    return f"{outcome.case} {outcome.flow}: {outcome.state}"
