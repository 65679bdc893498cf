"""`harness accept`"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from typer import Option

from harness.analysis import ProjectFailures, change, known_files, settle_cells
from harness.analysis.accepting import Accepted, entries_for, is_later, versions_of, write_entries
from harness.analysis.known import FILE_NAME
from harness.analysis.old_files import parse_flow
from harness.cli import options
from harness.cli.stored import StoredStacks, open_history, stacks_named
from harness.cli.text import show
from harness.digests import digest
from harness.errors import UsageError
from harness.grouping import grouped
from harness.history import History
from harness.project import BUILTIN, Project, case_file
from harness.records import Lane, Outcome, Stack
from harness.runner.collect.selection import Selection
from harness.stacks.names import is_mix
from harness.text import abridged, counted, listed

_MOST_FILES, _MOST_CELLS = 20, 5


def command(
    stack: StoredStacks = None,
    keyword: options.Keyword = "",
    flow: options.Flows = None,
    issue: Annotated[str, Option(metavar="LINK", help="The upstream report.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why the failures are accepted.")] = "",
    db: options.Database = None,
) -> None:
    """Add the current failures to known.toml.

    Without --stack: those of the two newest releases, the newest stack of each other lane, and
    the stack that ran last.
    """
    project = Project.find()
    selection = Selection(flows=tuple(flow or ()), keyword=keyword)
    seen: Counter[str] = Counter()
    project.cache.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.cache / f"accept-{digest(str(project.root))}.lock")
    with open_history(project, db) as history, lock:
        stacks = stacks_named(history, stack) if stack else _current(history)
        # Oldest first, since an entry written for one stack also covers the later ones.
        stacks.sort(key=lambda one: [*versions_of(one).values()])
        for one in stacks:
            failures = list(_failures(history, one, selection, seen))
            for file, new in _not_accepted(project, failures).items():
                entries = entries_for(_with_fixes(history, one, new), issue, reason)
                write_entries(file, entries)
                shown = os.path.relpath(file)
                heading = f"{one.name}: accepted {counted(len(new), 'failure')} in {shown}"
                show([heading, *(f"  {line}" for line in _named(new))])
                seen["accepted"] += len(new)
    names = ", ".join(dict.fromkeys(one.name for one in stacks)) or "any stack"
    if not seen:
        raise UsageError(f"no outcome on {names} matches the selection")
    if not seen["accepted"]:
        print(f"Nothing new to accept on {names}.")
    if seen["error"]:
        print(f"Left out {counted(seen['error'], 'error')}: mend the case or the environment.")
    if seen["flaky"]:
        print(f"Left out {counted(seen['flaky'], 'flaky cell')}.")


def _named(outcomes: list[Outcome]) -> list[str]:
    """A line for each file, the smallest first, so that a large suite hides no stray script."""
    cells = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda one: one.cell):
        cells[outcome.info.path].append(" ".join(outcome.cell))
    paths = sorted(cells, key=lambda path: (len(cells[path]), path))
    return abridged(paths, _MOST_FILES, lambda path: f"{path}: {listed(cells[path], _MOST_CELLS)}")


def _current(history: History) -> list[Stack]:
    in_a_lane = (stack for stack in history.stacks() if stack.lane)
    lanes = grouped(in_a_lane, lambda stack: (stack.lane, stack.platform))
    newest = [
        stack
        for (lane, _), own in lanes.items()
        for stack in list({s.name: s for s in own}.values())[-2 if lane == Lane.RELEASE else -1 :]
    ]
    # A bisect ends on mixes, whose failures no user has.
    last = [stack for stack in history.recently_used() if not is_mix(stack.name)][:1]
    return list({stack.key: stack for stack in [*newest, *last]}.values())


def _failures(
    history: History, stack: Stack, selection: Selection, seen: Counter[str]
) -> Iterator[Outcome]:
    for (case, flow), verdict in settle_cells(history.outcomes(stack)).items():
        outcome = verdict.outcome
        # As for `run`, a flow brings the old files that it made.
        maker, _ = parse_flow(flow) or (flow, None)
        wanted = not selection.flows or {flow, maker}.intersection(selection.flows)
        if wanted and selection.matches(case, flow, outcome.info.tags, Path(outcome.info.path)):
            seen["flaky" if verdict.flaky else outcome.status] += 1
            if outcome.status.is_failure and not verdict.flaky:
                yield outcome


def _not_accepted(project: Project, failures: list[Outcome]) -> dict[Path, list[Outcome]]:
    """By the file that should take them."""
    known = ProjectFailures(project.root)
    new = (outcome for outcome in failures if not known.accepting(outcome))
    return grouped(new, lambda one: _destination(project, case_file(project.root, one.info.path)))


def _destination(project: Project, source: Path) -> Path:
    files = known_files(source, project.root)
    if project.root != BUILTIN:
        files = [file for file in files if not file.is_relative_to(BUILTIN / "cases")]
    cases = project.root / "cases"
    # A `cases/` is never made here: it would hide the built-in cases from the next run.
    folder = cases if cases.is_dir() and source.is_relative_to(cases) else project.root
    return files[0] if files else folder / FILE_NAME


def _with_fixes(history: History, stack: Stack, failures: list[Outcome]) -> Iterator[Accepted]:
    failing = {outcome.cell: outcome for outcome in failures}
    later = [s for s in history.stacks() if s.lane and s.platform == stack.platform]
    later = [other for other in later if is_later(other, stack)]
    for other in sorted(later, key=lambda one: [*versions_of(one).values()]):
        for cell, verdict in settle_cells(history.outcomes(other, cells=failing)).items():
            found = change(failing[cell], verdict.outcome)
            if found and not verdict.flaky:
                yield Accepted(failing.pop(cell), other)
    yield from map(Accepted, failing.values())
