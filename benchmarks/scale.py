"""The host's own speed: each command at the usual size, and with ten times the nights or cells."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import NEWEST, ROOT, Row, Timed, harness, installed, timed
from harness.history import History
from tests.publish.issue_server import REPOSITORY, IssueServer
from tests.rehearsal.remote import make_remote
from tests.stacks.git_repository import git

# Nights and cells.
_SIZES = ((36, 5000), (365, 5000), (36, 50_000))
_TARGETS = {
    "`run`, nothing new": "3 s, 300 MB",
    "`show`": "1 s",
    "`diff`": "1 s",
    "`report`": "30 s, 1 GB",
    "`import`": "2 minutes, 300 MB",
}
Timings = Iterator[tuple[str, Timed]]


def rows(scratch: Path) -> Iterator[Row]:
    yield Row("`harness --help`", _best("--help", cwd=scratch).seconds, "0.3 s")
    nox = ("--noxfile", ROOT / "noxfile.py", "-s", "report", "--", "--help")
    # The first one may install the harness.
    _, again = (installed("nox", *nox, cwd=ROOT) for _ in range(2))
    yield Row("`nox -s report -- --help`", again.seconds, "")
    yield Row("`pin` of a locked release", _best("pin", NEWEST, cwd=scratch).seconds, "")
    yield Row("`stacks`", _best("stacks", cwd=ROOT).seconds, "")
    columns = []
    for nights, cells in _SIZES:
        folder = scratch / "sized"
        timings = [*_nothing_new(folder / "known", cells), *_history(folder, nights, cells)]
        columns.append(dict(timings))
        shutil.rmtree(folder)
    for work in columns[0]:
        sizes = (f"{c[work].seconds:.3g} s, {c[work].megabytes:.0f} MB" for c in columns)
        yield Row(work, " / ".join(sizes), _TARGETS.get(work, ""))


def _best(*arguments: str | Path, cwd: Path) -> Timed:
    return min((harness(*arguments, cwd=cwd) for _ in range(3)), key=lambda run: run.seconds)


def _make(module: str, *arguments: str | Path) -> None:
    # In a process of its own, since a child's peak memory starts from its parent's.
    timed([sys.executable, "-m", f"benchmarks.{module}", *arguments], ROOT, codes=[0])


def _nothing_new(project: Path, cells: int) -> Timings:
    _make("known_cells", project, str(cells))
    run = _best("run", "--stack", NEWEST, cwd=project)
    assert f"{cells} already known" in run.output
    yield "`run`, nothing new", run
    yield "the same under pytest", installed("pytest", "cases", "--stack", NEWEST, cwd=project)


def _history(folder: Path, nights: int, cells: int) -> Timings:
    project = folder / "project"
    project.mkdir()
    (project / "pyproject.toml").touch()
    remote = make_remote(folder / "remote.git", project)
    database = project / "results" / "results.db"
    _make("synthetic", database, f"--stacks={nights}", f"--cells={cells}")
    with History.open(database) as history:
        *_, before, last = (stack.name for stack in history.stacks())
        case = history.cells()[0][0]
    yield "`show`", _best("show", case, cwd=project)
    yield "`diff`", _best("diff", before, last, cwd=project)
    yield "`report`", harness("report", cwd=project)
    with IssueServer() as github:
        publish = ("publish", "--repository", REPOSITORY, "--dry-run", "--json")
        published = harness(*publish, cwd=project, GITHUB_API_URL=github.url)
    assert json.loads(published.output)["actions"]
    yield "`publish`", published
    yield "`accept`", harness("accept", cwd=project)
    yield "`export`", harness("export", "all.jsonl", cwd=project)
    yield "`import`", harness("import", "all.jsonl", "--db", "copy.db", cwd=project)

    # A job packs one night.
    git(folder, "clone", "--quiet", remote, "job")
    _make("synthetic", folder / "job" / "results" / "results.db", "--stacks=1", f"--cells={cells}")
    yield "`nightly pack`", harness("nightly", "pack", "../parcel.zip", cwd=folder / "job")
    yield "`nightly save`", harness("nightly", "save", folder, cwd=project)
    yield "`nightly load`", harness("nightly", "load", "--db", "loaded.db", cwd=project)
