"""A night's search for regressions. Each that is confirmed becomes a case of later nights."""

import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.analysis import ChangeKind, change, fingerprint
from harness.explore.exploration import Exploration
from harness.explore.findings import NewFailure
from harness.explore.running import program_runner
from harness.history import History
from harness.nightly import layout
from harness.project import Project
from harness.records import Stack
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.stacks import Pin, Stacks

# A baseline this far back gives each regression a week of seeds to be found by.
_BASELINE_AGE = timedelta(days=7)


def explore_night(
    project: Project,
    history: History,
    name: str,
    minutes: float,
    seed: int | None,
    workers: int | None,
    tell: Callable[[str], None],
) -> list[NewFailure]:
    """Gives the regressions that it kept, whose outcomes on both stacks are then in the history."""
    stacks = Stacks(project)
    pin = stacks.one(name, "a job")
    stack = stacks.identify(pin)
    if not (earlier := history.previous(stack)):
        tell(f"{pin.name} has no earlier stack to be compared with")
        return []
    baseline = stacks.one(baseline_for(stack, earlier).name, "a baseline")
    seed = int(f"{datetime.now(UTC):%Y%m%d}") if seed is None else seed
    causes = {
        fingerprint(outcome)
        for one in (stack, earlier[0])
        for outcome in history.outcomes(one)
        if Path(outcome.info.path).parent.name == layout.EXPLORED
    }
    with (
        tempfile.TemporaryDirectory(prefix="harness-") as out,
        program_runner(project, pin, baseline, workers=workers, history=history) as runner,
    ):
        report = Exploration(runner, seed, Path(out), tell).run(60 * minutes)
        new = [found for found in report.findings if found.fingerprint not in causes]
        return [found for found in new if _keep(runner.engine, found, baseline, pin)]


def baseline_for(stack: Stack, earlier: list[Stack]) -> Stack:
    """The oldest of the last week, or else the one before. `earlier` has the newest first."""
    recent = [one for one in earlier if stack.day - one.day <= _BASELINE_AGE]
    return recent[-1] if recent else earlier[0]


def _keep(engine: Engine, found: NewFailure, baseline: Pin, pin: Pin) -> bool:
    """Run it as a case on both stacks, and again in fresh processes. It stays if they agree."""
    file = engine.project.results / layout.EXPLORED / f"{found.case}.py"
    cell = found.case, found.flow
    if file.exists():
        return False
    file.parent.mkdir(exist_ok=True)
    shutil.copyfile(found.case_file, file)
    engine = engine.for_cases(Selection((file,)))
    runs = engine.confirm({one: engine.run(one, [cell]).results for one in (baseline, pin)})
    before, after = (
        runs[one].results.get(cell) if one in runs else None for one in (baseline, pin)
    )
    if before and after and before.confirmed and after.confirmed:
        changed = change(before.outcome, after.outcome)
        if changed and changed.kind is ChangeKind.REGRESSION:
            return True
    file.unlink()
    return False
