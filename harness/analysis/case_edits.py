"""Which outcomes are of a case as it was before an edit."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from harness.analysis.verdicts import by_cell, recency
from harness.records import CaseInfo, Outcome


class CaseEdits:
    """Tells which of a case's outcomes, on any stack and in any flow, predate an edit."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        runs = by_cell(sorted(outcomes, key=recency))
        # A case and a revision -> the last run of each cell that ever had that revision.
        self._last: dict[tuple[str, str], list[tuple[datetime, CaseInfo]]] = {}
        for (case, _), own in runs.items():
            last = own[-1].created, _as_last_run(own)
            for revision in {run.info.revision for run in own}:
                self._last.setdefault((case, revision), []).append(last)

    def is_outdated(self, outcome: Outcome) -> bool:
        # A team's flow is part of the revision, so only a cell that once shared it can tell.
        return any(
            created > outcome.created and not info.same_series(outcome.info)
            for created, info in self._last[outcome.case, outcome.info.revision]
        )


def _as_last_run(runs: list[Outcome]) -> CaseInfo:
    """With the newest digest of each file, since a run that failed early read fewer."""
    last = runs[-1].info
    same = (run.info for run in runs if run.info.revision == last.revision)
    return replace(last, files={path: was for info in same for path, was in info.files.items()})
