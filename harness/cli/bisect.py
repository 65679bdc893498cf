"""`harness bisect`."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.analysis import Thresholds
from harness.bisect import bounds, text
from harness.bisect.commits.finder import CommitFinder
from harness.bisect.driver import Bisector, SearchRange
from harness.bisect.findings import BisectResult
from harness.bisect.new_regressions import NewRegressions, new_regressions
from harness.bisect.observations import Observations
from harness.cli import options
from harness.cli.text import show, show_json
from harness.errors import UsageError
from harness.history import History
from harness.project import Project
from harness.records import Lane
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.stacks import Stacks
from harness.stacks.lookup import find_stacks
from harness.stacks.settings import StackConfig
from harness.stacks.sources import Source, parse_sources


def command(
    paths: options.Paths = None,
    first: Annotated[
        str | None,
        Option("--from", metavar="S", help="The older end. Default: step back until it differs."),
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="S", help="The newer end. Default: from the history.")
    ] = None,
    lane: Annotated[
        Lane | None, Option(help="Where to find the default --to. Default: the lane last run.")
    ] = None,
    new: Annotated[
        bool, Option("--new", help="The confirmed regressions of the newest stored stack.")
    ] = False,
    max_causes: Annotated[
        int, Option(metavar="N", min=1, help="With --new, take up at most this many causes.")
    ] = 3,
    flow: options.Flows = None,
    keyword: options.Keyword = "",
    tag: options.Tags = None,
    everything: options.Everything = False,
    scan: Annotated[bool, Option("--scan", help="Run every stack in the range.")] = False,
    swap: Annotated[bool, Option(help="Name the package, by running mixed stacks.")] = True,
    commits: Annotated[
        bool, Option("--commits", help="Go on to the commit. Implied by --source.")
    ] = False,
    measure: options.Measure = False,
    source: options.SourceOptions = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Also write the issue text here.")
    ] = None,
    db: options.Database = None,
    json: options.Json = False,
) -> None:
    """Find the build, the package and the commit that changed an outcome.

    Exit status: 0 it reached an answer; 2 bad usage or a faulty case; 3 the work is incomplete.
    """
    if new and first:
        raise UsageError("--new takes its bounds from the history, so it cannot have --from")
    if lane and (first or last):
        raise UsageError("--lane stands in for the bounds, so it cannot have --from or --to")
    if markdown:
        markdown.parent.mkdir(parents=True, exist_ok=True)
    project = Project.find().with_sources(parse_sources(source or ()))
    thresholds = project.table("changes", Thresholds)
    selection = Selection(
        tuple(paths or ()), tuple(flow or ()), keyword, tuple(tag or ()), everything
    )
    with History.open(db or project.database) as history:
        engine_for = partial(
            Engine,
            project,
            history,
            workers=workers,
            timeout=timeout,
            measure=measure,
            show_progress=True,
        )
        engine = engine_for(selection)
        sources = engine.stacks.sources() if commits or source else {}
        if commits and not sources:
            raise UsageError("--commits needs a repository: add --source executorch=PATH_OR_URL")
        selected = bounds.selected_by(selection, project.root)
        search_range, notes = None, []
        if not new:
            search_range = _search_range(engine.stacks, history, first, last, lane, selected)
        elif found := _new_regressions(project, history, last, lane, selected, max_causes):
            search_range = found.search_range(engine.stacks)
            engine = engine_for(found.selection(selection, project.root))
            if found.left_out:
                notes.append(
                    f"causes over --max-causes, which another run takes up: {found.left_out}"
                )
        answer = BisectResult()
        if search_range:
            answer = _bisect(engine, search_range, thresholds, scan, swap, sources)
    answer.notes += notes
    _print(answer, markdown, json)
    raise typer.Exit(answer.status)


def _search_range(
    stacks: Stacks,
    history: History,
    first: str | None,
    last: str | None,
    lane: Lane | None,
    selected: bounds.OutcomeFilter,
) -> SearchRange:
    older = stacks.one(first, "--from") if first else None
    if not last and older:
        last = older.lane or older.name
    elif not last:
        stored = bounds.newest_stored(history, lane, selected)
        last = stored.name if stored else lane or Lane.RELEASE
    return bounds.range_of(stacks, older, stacks.one(last, "--to"))


def _new_regressions(
    project: Project,
    history: History,
    last: str | None,
    lane: Lane | None,
    selected: bounds.OutcomeFilter,
    most_causes: int,
) -> NewRegressions | None:
    # What another platform's runs show cannot be bisected on this one.
    platform = StackConfig.of(project).platform
    if last:
        stack = find_stacks(last, [s for s in history.stacks() if s.platform == platform])[-1]
    elif stored := bounds.newest_stored(
        history, lane, lambda outcome: outcome.stack.platform == platform and selected(outcome)
    ):
        stack = stored
    else:
        return None
    found = new_regressions(
        history, stack, selected, project.table("changes", Thresholds), most_causes
    )
    return found if found.changes else None


def _bisect(
    engine: Engine,
    search_range: SearchRange,
    thresholds: Thresholds,
    scan: bool,
    swap: bool,
    sources: dict[str, Source],
) -> BisectResult:
    with closing(engine):
        engine.compare_among([search_range.pins[0], search_range.pins[-1]])
        seen = Observations(engine, yardstick=search_range.pins[-1])
        finder = CommitFinder(seen, sources, thresholds, _say) if sources else None
        answer = Bisector(seen, search_range, thresholds, _say, finder).bisect(scan, swap)
    if not answer.trails and not all(record.unusable for record in seen.records.values()):
        raise engine.nothing_matched()
    return answer


def _say(line: str) -> None:
    show([f"bisect: {line}"], err=True)


def _print(answer: BisectResult, markdown: Path | None, json: bool) -> None:
    issue = text.render(answer) if answer.stacks else "No new confirmed regression.\n"
    show(issue.splitlines(), err=json)
    if json:
        show_json(answer.document())
    if markdown:
        markdown.write_text(issue, encoding="utf-8")
