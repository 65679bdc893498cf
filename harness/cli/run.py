"""`harness run`."""

import shutil
from contextlib import closing
from typing import Annotated

import typer
from rich.console import Console
from typer import Option

from harness.cli import options
from harness.cli.handling import errors_as_messages
from harness.cli.text import show_json
from harness.errors import ExitStatus, UsageError
from harness.history import History
from harness.project import Project
from harness.runner.against import earlier_project
from harness.runner.collect.selection import Selection
from harness.runner.collect.shards import parse_shard
from harness.runner.engine import Engine
from harness.runner.output import table
from harness.runner.output.summary import Summary
from harness.runner.sweep import choose_pins, start_summary, sweep
from harness.stacks.sources import parse_sources

# What `git bisect run` takes as "this commit cannot be tested".
_GIT_BISECT_SKIP = 125


def command(
    paths: options.Paths = None,
    stack: Annotated[
        list[str] | None,
        Option(
            metavar="S", help="1.6.0, 1.0.0..1.6.0, nightly, ... Repeatable. Default: the matrix."
        ),
    ] = None,
    python: options.Python = None,
    flow: options.Flows = None,
    keyword: options.Keyword = "",
    tag: options.Tags = None,
    everything: options.Everything = False,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    shard: Annotated[str, Option(metavar="I/N", help="Only this part of the cells.")] = "1/1",
    rerun: Annotated[bool, Option("--rerun", help="Run known cells again.")] = False,
    baseline: Annotated[
        str | None, Option(metavar="S", help="Accept what fails the same way on this stack.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="REF", help="Compare with the project at this git revision.")
    ] = None,
    measure: options.Measure = False,
    source: options.SourceOptions = None,
    git_bisect: Annotated[
        bool, Option("--git-bisect", help="Ignore known.toml; exit with 125 if untestable.")
    ] = False,
    db: options.Database = None,
    json: options.Json = False,
) -> None:
    """Export, lower and run cases on stacks, and compare with eager.

    Exit status: 0 every failure is an accepted one; 1 some failure is not; 2 bad usage or a
    faulty case; 3 the work is incomplete or nothing ran.
    """
    with errors_as_messages(_GIT_BISECT_SKIP if git_bisect else None):
        if baseline and against:
            raise UsageError("give --baseline or --against, not both")
        project = Project.find().with_sources(parse_sources(source or ()))
        chosen = (tuple(paths or ()), tuple(flow or ()), keyword, tuple(tag or ()), everything)
        selection = Selection(*chosen, shard=parse_shard(shard))
        with History.open(db or project.database) as history:
            engine = Engine(
                project,
                history,
                selection,
                workers=workers,
                timeout=timeout,
                measure=measure,
                show_progress=True,
            )
            pins = choose_pins(engine.stacks, stack or (), python)
            # To git, status 0 means that the bug is absent, not that it is known.
            summary = start_summary(engine, pins, baseline, use_known=not git_bisect)
            with closing(engine), earlier_project(engine, against) as earlier:
                sweep(engine, pins, rerun, summary, earlier)
    print_summary(summary, json)
    untestable = git_bisect and summary.status > ExitStatus.FAILURES
    raise typer.Exit(_GIT_BISECT_SKIP if untestable else summary.status)


def print_summary(summary: Summary, json: bool) -> None:
    console = Console(stderr=json, soft_wrap=True, highlight=False)
    console.print()
    console.print(table.render(summary, shutil.get_terminal_size((160, 24)).columns))
    if json:
        show_json(summary.document())
