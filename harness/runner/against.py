"""`--against`: what the project gave at an earlier revision, on the stacks of this run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import msgspec

from harness.analysis import Reading, reading
from harness.history import History
from harness.runner.collect.revision import at_revision
from harness.runner.engine import Engine
from harness.runner.results import StackResult
from harness.stacks import Pin
from harness.text import listed

_MOST_LISTED = 8


@dataclass(frozen=True)
class EarlierProject:
    """The project at a revision. It has no engine if none of the selected files existed then."""

    revision: str
    engine: Engine | None
    is_sharded: bool = False

    def results(self, pin: Pin, now: StackResult, remarks: list[str]) -> StackResult:
        """As a baseline for `now`. What cannot be compared is named in `remarks`."""
        only = now.results if self.is_sharded else None
        then = self.engine.run(pin, only).results if self.engine else {}
        named = msgspec.structs.replace(now.stack, name=self.revision)
        results = {
            # The edit is the very thing under test, so both count as one case.
            cell: replace(
                then[cell],
                outcome=msgspec.structs.replace(
                    then[cell].outcome, stack=named, info=r.outcome.info
                ),
            )
            for cell, r in now.results.items()
            if cell in then
        }
        unjudged = [c for c, r in results.items() if reading(r.outcome) is Reading.NOTHING]
        for what, cells in {
            f"new since {self.revision}": now.results.keys() - then.keys(),
            f"gone since {self.revision}": then.keys() - now.results.keys(),
            f"without a verdict at {self.revision}": unjudged,
        }.items():
            if cells:
                remarks.append(
                    f"{pin.name}: {what}: {listed(sorted(cells), _MOST_LISTED, ' '.join)}"
                )
        return StackResult(named, results)


@contextmanager
def earlier_project(engine: Engine, revision: str | None) -> Iterator[EarlierProject | None]:
    if revision is None:
        yield None
        return
    with at_revision(engine.project, engine.catalog.selection, revision) as (project, selection):
        if selection is None:
            yield EarlierProject(revision, None)
            return
        # Apart from the project's own history, where the old cases would pass for the newest.
        with (
            History.open(engine.project.results / "against.db") as history,
            closing(engine.for_project(project, history, selection)) as other,
        ):
            yield EarlierProject(revision, other, engine.catalog.selection.shard != (1, 1))
