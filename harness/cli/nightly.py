"""`harness nightly`: the steps of the scheduled job."""

import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from harness.cli import options
from harness.cli.stored import open_history
from harness.cli.text import show
from harness.errors import ExitStatus, UsageError
from harness.github import GitHub
from harness.history import History
from harness.nightly import archives, loading, pages, planning
from harness.nightly.branch import DataBranch
from harness.nightly.jobs import decode, without_a_stack
from harness.project import Project
from harness.records import Lane
from harness.redaction import redact
from harness.runner.collect.shards import parse_shard
from harness.stacks.settings import StackConfig
from harness.text import abridged, code_span, counted

command = typer.Typer(no_args_is_help=True, help="The steps of the scheduled job.")

Branch = Annotated[str, Option(metavar="NAME", help="The data branch, on the remote `origin`.")]
_BRANCH = "harness-data"
_MOST_PROBLEMS, _LONGEST_PROBLEM = 300, 500


@command.command()
def load(
    nights: Annotated[
        int, Option(metavar="N", min=1, help="How many of each nightly lane's newest nights.")
    ] = 90,
    branch: Branch = _BRANCH,
    db: options.Database = None,
) -> None:
    """Bring the data branch's outcomes, pins and programs into results/, and print its commit."""
    project = Project.find()
    source = DataBranch(project.root, branch)
    with History.open(db or project.database) as history:
        commit, outcomes, refusals = loading.load(source, project.results, history, nights)
    _tell([f"warning: {_line(refusal)}" for refusal in refusals])
    _tell([f"Loaded {counted(outcomes, 'outcome')} from {branch}."])
    print(f"commit={commit}")


@command.command()
def plan(
    specs: Annotated[
        list[str] | None,
        Argument(metavar="[S]...", help="Default: every lane, and any release candidate."),
    ] = None,
    shards: Annotated[int, Option(metavar="N", min=1, help="Linux jobs for a new stack.")] = 1,
    macos_shards: Annotated[int, Option(metavar="N", min=0, help="The same on macOS.")] = 0,
    db: options.Database = None,
) -> None:
    """Pin stacks, and print the jobs that run them as GITHUB_OUTPUT takes it."""
    project = Project.find()
    wanted = " ".join(specs or ()).split() or planning.EVERY_LANE
    with History.open(db or project.database) as history:
        found = planning.plan(project, history, wanted, macos_shards > 0)
        jobs = found.jobs(history, shards, macos_shards)
    for name, values in (("jobs", jobs), ("lanes", found.lanes), ("unpinned", found.unpinned)):
        print(f"{name}={msgspec.json.encode(values).decode() if values else ''}")
    counts = Counter((job.stack, job.system) for job in jobs)
    _tell([f"{name}: {counted(n, 'job')} on {system}" for (name, system), n in counts.items()])
    _tell([f"error: {text}" for text in dict.fromkeys(map(str, found.errors))])
    raise typer.Exit(max((error.status for error in found.errors), default=ExitStatus.OK))


@command.command()
def run(
    stack: Annotated[str, Argument(metavar="S")],
    shard: Annotated[str, Option(metavar="I/N", help="Only this part of the cells.")] = "1/1",
    only_native: Annotated[
        bool, Option("--only-native", help="Only the flows that run on no other platform.")
    ] = False,
    workers: options.Workers = None,
    db: options.Database = None,
) -> None:
    """Run one job, as `harness run --all` does, accepting what a flow's first night showed."""
    # Imported late, since the other steps run no cell and the runner is slow to import.
    from harness.cli.run import print_summary
    from harness.nightly.running import run_job

    project = Project.find()
    with History.open(db or project.database) as history:
        summary = run_job(project, history, stack, parse_shard(shard), only_native, workers)
    print_summary(summary, json=False)
    raise typer.Exit(summary.status)


@command.command()
def explore(
    stack: Annotated[str, Argument(metavar="S")],
    minutes: options.Minutes = 5,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="Default: today's date, as YYYYMMDD.")
    ] = None,
    workers: options.Workers = None,
    db: options.Database = None,
) -> None:
    """Try generated programs against an earlier stack of the lane, and keep what regressed.

    Exit status: 1 if it kept a case.
    """
    # Imported late, as in `run`.
    from harness.nightly.exploring import explore_night

    project = Project.find()
    with History.open(db or project.database) as history:
        kept = explore_night(
            project, history, stack, minutes, seed, workers, lambda text: _tell([_line(text)])
        )
    lines = [f"{found.case}: {_line(found.message)}" for found in kept]
    _tell([*lines, f"Kept {counted(len(kept), 'confirmed regression')}."])
    raise typer.Exit(ExitStatus.FAILURES if kept else ExitStatus.OK)


@command.command()
def pack(
    archive: Annotated[Path, Argument(metavar="FILE.zip", dir_okay=False)],
    db: options.Database = None,
) -> None:
    """Put what was added to results/ since `load` into an archive."""
    if archive.suffix != ".zip":
        raise UsageError(f"an archive's name ends in .zip, and {archive} does not")
    project = Project.find()
    with open_history(project, db) as history:
        outcomes = archives.pack(project.results, history, archive)
    _tell([f"Packed {counted(outcomes, 'outcome')} into {archive}."])


@command.command()
def save(
    folder: Annotated[Path, Argument(metavar="DIR", file_okay=False)],
    expect: Annotated[
        str, Option(metavar="JOBS", help="The jobs from `plan`, to record those without results.")
    ] = "",
    unpinned: Annotated[
        str, Option(metavar="JOBS", help="What `plan` printed of the stacks that it could not pin.")
    ] = "",
    planned: Annotated[
        str | None,
        Option(metavar="STACKS", help="What `plan` was given, to record it if that gave nothing."),
    ] = None,
    branch: Branch = _BRANCH,
) -> None:
    """Add the archives below DIR to the data branch, and print a summary in Markdown.

    Exit status: 3 if something was missing or refused. The rest is saved all the same.
    """
    now, project = datetime.now(UTC), Project.find()
    jobs, failed = decode(expect, "--expect"), decode(unpinned, "--unpinned")
    if planned is not None and not (jobs or failed):
        lanes = [spec for spec in planned.split() or planning.EVERY_LANE if spec in list(Lane)]
        failed = [without_a_stack(lane, False, "the plan job failed", now) for lane in lanes]
    target = DataBranch(project.root, branch)
    found = sorted(file for file in folder.rglob("*.zip") if file.is_file())
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        reader = archives.ArchiveReader(Path(scratch))
        for archive in found:
            reader.open(archive)
        linux = StackConfig.of(project).platform
        if meant := [job.record(linux, job.id in reader.reported, now) for job in jobs + failed]:
            reader.add_jobs(meant)
        added = target.add(reader.files, f"Add the results of {counted(len(found), 'job')}")
    problems = [
        ("No results", f"{job.stack}, shard {job.shard} on {job.system}")
        for job in jobs
        if job.id not in reader.reported
    ]
    problems += [("Not planned", f"{job.stack}: {job.unpinned}") for job in failed]
    problems += [("Refused", refusal) for refusal in reader.refusals]
    if not (found or jobs or failed):
        problems.append(("No archive", str(folder)))
    told = [f"{what}: {code_span(_line(text))}" for what, text in problems]
    lines = [f"- {line}" for line in abridged(told, _MOST_PROBLEMS)]
    show([f"Added {counted(added, 'file')} to {code_span(branch)}.", "", *lines])
    raise typer.Exit(ExitStatus.INCOMPLETE if problems else ExitStatus.OK)


@command.command()
def deploy(
    artifact: Annotated[int, Argument(metavar="ARTIFACT_ID", help="From upload-pages-artifact.")],
    commit: Annotated[str, Argument(metavar="COMMIT", help="The one that `load` printed.")],
) -> None:
    """Deploy the site to GitHub Pages, and print its address as GITHUB_OUTPUT takes it."""
    print(f"url={pages.deploy(GitHub(), artifact, commit)}")


def _line(text: str) -> str:
    """A runner obeys log lines that start with `::` or hold `##[`, so no archive may write one."""
    return " ".join(text[:_LONGEST_PROBLEM].split()).replace("##[", "## [")


def _tell(lines: list[str]) -> None:
    for line in lines:
        show([redact(line)], err=True)
