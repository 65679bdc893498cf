"""The user's project as it was at a git revision, in a folder of its own."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness.errors import UsageError
from harness.git import GitError, git
from harness.project import Project
from harness.runner.collect.selection import Selection, case_files_under


@contextmanager
def at_revision(
    project: Project, selection: Selection, revision: str
) -> Iterator[tuple[Project, Selection | None]]:
    """The selection is None if none of its paths had a case then. The repository is only read."""
    try:
        top = Path(_git(project.root, "rev-parse", "--show-toplevel").strip()).resolve()
        asked = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
        tree = _git(top, *asked).strip()
    except GitError as error:
        raise UsageError(f"--against {revision}: {error}") from None
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        copy, index = Path(scratch, top.name).resolve(), str(Path(scratch, ".index"))
        _git(top, "read-tree", tree, GIT_INDEX_FILE=index)
        _git(top, "checkout-index", "--all", f"--prefix={copy}/", GIT_INDEX_FILE=index)
        _link_unversioned(top, copy, project)

        def then(path: Path) -> Path:
            inside = path.resolve().is_relative_to(top)
            return copy / path.resolve().relative_to(top) if inside else path

        earlier = replace(project, root=then(project.root))
        try:
            wanted = map(then, selection.paths or (project.cases,))
            paths = tuple(p for p in wanted if p.is_file() or case_files_under(p, earlier.root))
            yield earlier, replace(selection, paths=paths, shard=(1, 1)) if paths else None
        except UsageError as error:
            # The folder will be gone, so name its files as git does.
            raise UsageError(str(error).replace(f"{copy}/", f"{revision}:")) from None


def _link_unversioned(top: Path, copy: Path, project: Project) -> None:
    """Weights and data are seldom in git, and submodules are not checked out."""
    untracked = ("ls-files", "-z", "--others", "--exclude-standard")
    # New files one by one, since the Python among them is part of the change.
    others = (_git(top, *untracked) + _git(top, *untracked, "--ignored", "--directory")).split("\0")
    staged = (entry.partition("\t") for entry in _git(top, "ls-files", "-z", "-s").split("\0"))
    submodules = [name for mode, _, name in staged if mode.startswith("160000")]
    for name in filter(None, [*others, *submodules]):
        source, link = top / name, copy / name
        is_output = any(map(source.is_relative_to, (project.results, project.reports)))
        if name in submodules and link.is_dir():
            link.rmdir()
        if not (
            is_output or link.exists() or source.suffix == ".py" or source.name == "__pycache__"
        ):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    return os.fsdecode(git(folder, *arguments, variables=variables))
