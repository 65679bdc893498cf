"""Reads and extends the data branch, without touching the project's checkout."""

import base64
import os
import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.errors import IncompleteError, UsageError
from harness.git import git
from harness.nightly import layout

_ATTEMPTS = 6
_SETTINGS = {
    "user.name": "export-harness",
    "user.email": "export-harness@localhost",
    "commit.gpgsign": "false",
    "core.autocrlf": "false",
    "core.symlinks": "false",
}


class BranchHead:
    """The branch's newest commit. The contents of a file are fetched only when it is wanted."""

    def __init__(self, folder: Path, exists: bool) -> None:
        self.folder = folder
        self._exists = exists
        self.head = self._git("rev-parse", "HEAD") if exists else ""
        listing = self._git("ls-tree", "-rz", "--name-only", "HEAD") if exists else ""
        self.paths = set(filter(None, listing.split("\0")))

    def check_out(self, folders: Sequence[str]) -> None:
        if self._exists:
            self._git("sparse-checkout", "set", "--cone", "--stdin", lines=folders)
            self._git("checkout", "--quiet")

    def commit(self, files: Mapping[str, Path], message: str) -> str:
        """A commit with these files besides the present ones."""
        if self._exists:
            self._git("read-tree", "HEAD")
        sources = [str(file.absolute()) for file in files.values()]
        blobs = self._git("hash-object", "-w", "--no-filters", "--stdin-paths", lines=sources)
        entries = [f"100644 {b}\t{path}" for b, path in zip(blobs.split(), files, strict=True)]
        self._git("update-index", "--index-info", lines=entries)
        tree = self._git("write-tree", "--missing-ok")
        parent = ["-p", "HEAD"] if self._exists else []
        return self._git("commit-tree", tree, "-m", message, *parent)

    def _git(self, *arguments: str, lines: Sequence[str] = ()) -> str:
        return _git(self.folder, *arguments, lines=lines)


class DataBranch:
    """The branch of a repository's `origin` that keeps the nightly job's history."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self._reference = f"refs/heads/{name}"
        try:
            _git(root, "check-ref-format", self._reference)
            url = _git(root, "remote", "get-url", "origin")
        except IncompleteError as error:
            raise UsageError(f"{root} has no origin that can hold {name!r}: {error}") from None
        self._root = root
        self._url = str(root / url) if (root / url).is_dir() else url

    @contextmanager
    def snapshot(self) -> Iterator[BranchHead]:
        # A failure raises, so an unreachable remote never passes for an empty history.
        exists = bool(_git(self._root, "ls-remote", "--", self._url, self._reference))
        with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
            folder = Path(scratch)
            if exists:
                options = ("--depth=1", "--filter=blob:none", "--no-checkout", "--no-local")
                _git(folder, "clone", *options, f"--branch={self.name}", "--", self._url, ".")
            else:
                _git(folder, "init")
                _git(folder, "remote", "add", "--", "origin", self._url)
            found = BranchHead(folder, exists)
            if exists and layout.MARKER not in found.paths:
                raise UsageError(
                    f"the branch {self.name} has no {layout.MARKER}: "
                    "it is not a data branch, or it is a newer harness's"
                )
            yield found

    def add(self, files: Mapping[str, Path], message: str) -> int:
        """Push the files that the branch lacks, and give their number. Nothing is replaced."""
        for attempt in range(1, _ATTEMPTS):
            try:
                return self._add(files, message)
            except IncompleteError:
                # Most likely another run pushed first; the next attempt builds on its commit.
                time.sleep(random.uniform(0, 0.25 * 2**attempt))
        return self._add(files, message)

    def _add(self, files: Mapping[str, Path], message: str) -> int:
        with self.snapshot() as present:
            new = {path: file for path, file in files.items() if path not in present.paths}
            if new:
                marker = present.folder / layout.MARKER
                marker.write_text(layout.MARKER_TEXT, encoding="utf-8")
                first = {} if present.paths else {layout.MARKER: marker}
                commit = present.commit(new | first, message)
                _git(present.folder, "push", "--no-thin", "origin", f"{commit}:{self._reference}")
            return len(new)


def _git(folder: Path, *arguments: str, lines: Sequence[str] = ()) -> str:
    given = "".join(f"{line}\n" for line in lines)
    output = git(folder, *arguments, variables=_environment(), given=given)
    return output.decode(errors="replace").strip()


def _environment() -> dict[str, str]:
    """Settings go by variable, which keeps the token off the disk and out of the process list."""
    settings = dict(_SETTINGS)
    if token := os.environ.get("GITHUB_TOKEN", "").strip():
        server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        settings[f"http.{server}/.extraheader"] = f"Authorization: Basic {credentials}"
    environment: dict[str, str] = {}
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {"GIT_CONFIG_COUNT": str(first + len(settings))}
