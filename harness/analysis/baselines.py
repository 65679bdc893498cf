"""What each flow showed on its first night on a platform, which the nightly job accepts."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from harness.analysis import KnownFailure, ProjectFailures, same_failure
from harness.analysis.commands import selecting_flow
from harness.analysis.pairs import shows_less
from harness.analysis.rows import Cell
from harness.analysis.status import Accepting
from harness.digests import digest
from harness.errors import UsageError
from harness.files import write_atomically
from harness.grouping import grouped
from harness.project import Project
from harness.records import Outcome, Record, Stack

FOLDER = "baselines"


class BaselineFile(Record, frozen=True, omit_defaults=False):
    """A first night's failures, or the later passes that end some of them."""

    outcomes: list[Outcome]
    format: int = 1


class Baselines:
    """The files `<platform>/<flow>/<digest>.json` in results/baselines. They are only added to."""

    def __init__(self, results: Path) -> None:
        self._folder = results / FOLDER
        self._outcomes: dict[tuple[str, Cell], list[Outcome]] = defaultdict(list)
        for file in sorted(self._folder.glob("*/*/*.json")):
            try:
                self._learn(msgspec.json.decode(file.read_bytes(), type=BaselineFile).outcomes)
            except msgspec.DecodeError as error:
                raise UsageError(f"{file} is damaged: {error}") from error

    def accepting(self, outcome: Outcome, on: Stack) -> KnownFailure | None:
        """A first night's failure is accepted in each lane until the cell has passed there."""
        own = self._outcomes.get((on.platform, outcome.cell), ())
        if not (outcome.failure and any(one.failure and same_failure(one, outcome) for one in own)):
            return None
        if any(not one.failure and _precedes(one.stack, on) for one in own):
            return None
        reason = f"it has failed so on {on.platform} since the flow's first night there"
        return KnownFailure(
            reason=reason, stage=outcome.stage, error=outcome.failure.kind, cases=(outcome.case,)
        )

    def record(self, outcomes: Sequence[Outcome], flows_run_before: set[str]) -> None:
        """Take note of one job's passes and unaccepted failures."""
        by_folder = grouped(outcomes, lambda one: (one.stack.platform, base_flow(one.flow)))
        for (platform, flow), own in by_folder.items():
            folder = self._folder / platform / quote(flow, safe="")
            if folder.exists() or flow in flows_run_before:
                kept = list(filter(self._ends_a_failure, own))
            else:
                kept = [outcome for outcome in own if outcome.status.is_failure]
            # Even an empty file marks the first night as over, however little history is loaded.
            if kept or not folder.exists():
                kept = [replace(one, info=replace(one.info, source="")) for one in kept]
                content = msgspec.json.encode(BaselineFile(kept))
                write_atomically(folder / f"{digest(content.decode())}.json", content)
                self._learn(kept)

    def _learn(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            self._outcomes[outcome.stack.platform, outcome.cell].append(outcome)

    def _ends_a_failure(self, outcome: Outcome) -> bool:
        own = self._outcomes.get((outcome.stack.platform, outcome.cell), ())
        return (
            outcome.status.is_success
            and any(one.failure and not shows_less(one, outcome) for one in own)
            and not any(not one.failure and one.stack.lane == outcome.stack.lane for one in own)
        )


def project_accepting(project: Project) -> Accepting:
    """What known.toml or a baseline accepts."""
    known, baselines = ProjectFailures(project.root), Baselines(project.results)
    return lambda outcome, on: known.accepting(outcome, on) or baselines.accepting(outcome, on)


def base_flow(flow: str) -> str:
    """Each release adds a flow for its old files, and that is no new flow with a baseline."""
    return selecting_flow(flow) or flow


def _precedes(one: Stack, other: Stack) -> bool:
    return one.lane == other.lane and one.order < other.order
