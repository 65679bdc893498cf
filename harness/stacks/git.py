"""Reads a git repository: its commits, their files, and its working tree."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.git import GitError, git

FILE, LINK, SUBMODULE = "100644", "120000", "160000"
# Without the first two, a status or a read would write to the user's clone.
_SETTINGS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}


class GitFile(NamedTuple):
    mode: str
    blob: str


@dataclass(frozen=True)
class LoggedCommit:
    """A commit, and the files in which it differs from its first parent."""

    sha: str
    parent: str
    title: str
    files: tuple[str, ...] = ()
    submodules: tuple[str, ...] = ()


class Repository:
    """A clone, bare or not. Only `create` and `fetch` write to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._git("init", "--bare", "--quiet")

    def fetch(self, url: str, *refspecs: str) -> None:
        # No remote is configured and no FETCH_HEAD written, so the URL's credentials are not kept.
        options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
        self._git("fetch", *options, "--", url, *refspecs)

    def working_tree(self) -> Path | None:
        """Raises GitError if the folder is no repository."""
        if self._text("rev-parse", "--is-inside-work-tree") != "true":
            return None
        return Path(self._text("rev-parse", "--show-toplevel"))

    def commit(self, revision: str) -> str | None:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        found = self._text(*asked, may_fail=True)
        return found if found.isalnum() else None

    def title(self, commit: str) -> str:
        return self._text("log", "-1", "--format=%s", "--no-show-signature", commit, "--")

    def merge_base(self, one: str, other: str) -> str | None:
        return self._text("merge-base", one, other, may_fail=True) or None

    def log(self, since: str, until: str) -> list[LoggedCommit]:
        """The first-parent commits that lead to `until` and that `since` lacks, oldest first."""
        which = ("--first-parent", "--diff-merges=first-parent", "--reverse", f"{since}..{until}")
        form = ("--raw", "--no-renames", "--no-show-signature", "--no-color", "-z")
        fields = iter(self._text("log", "--format=%H %P%n%s", *form, *which, "--").split("\0"))
        found: list[tuple[str, list[str], list[str]]] = []
        for field in filter(None, (field.lstrip("\n") for field in fields)):
            if field.startswith(":"):
                _, files, submodules = found[-1]
                (submodules if SUBMODULE in field[:14] else files).append(next(fields))
            else:
                found.append((field, [], []))
        commits = []
        for header, files, submodules in found:
            hashes, _, title = header.partition("\n")
            sha, parent, *_ = [*hashes.split(), ""]
            commits.append(LoggedCommit(sha, parent, title, tuple(files), tuple(submodules)))
        return commits

    def files(self, commit: str) -> dict[str, GitFile]:
        files = {}
        for row in filter(None, self._text("ls-tree", "-rz", "--full-tree", commit).split("\0")):
            header, _, path = row.partition("\t")
            mode, _, blob = header.split()
            files[path] = GitFile(mode, blob)
        return files

    def edited(self) -> list[str]:
        """The paths that differ from HEAD, including deleted ones and new ones not ignored."""
        status = self._text("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        return [row[3:] for row in status.split("\0") if row]

    def read(self, blobs: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        wanted = list(dict.fromkeys(blobs))
        output = self._git("cat-file", "--batch", given="".join(f"{blob}\n" for blob in wanted))
        start = 0
        for blob in wanted:
            header = output[start : (start := output.index(b"\n", start) + 1)].split()
            if header[1] != b"blob":
                raise GitError(
                    f"{self.folder} lacks the file {blob}. For a partial clone, give its URL"
                )
            end = start + int(header[2])
            yield blob, output[start:end]
            start = end + 1

    def _text(self, *arguments: str, may_fail: bool = False) -> str:
        return self._git(*arguments, may_fail=may_fail).decode(errors="replace").removesuffix("\n")

    def _git(self, *arguments: str, given: str = "", may_fail: bool = False) -> bytes:
        return git(self.folder, *arguments, variables=_SETTINGS, given=given, may_fail=may_fail)


def blob_id(content: bytes) -> str:
    """The name that git gives to a file's content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
