"""The git repositories of the packages under test, and their files at a revision."""

import logging
import os
import posixpath
import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.digests import digest
from harness.errors import UsageError
from harness.files import write_atomically
from harness.git import GitError
from harness.redaction import redact
from harness.stacks.files import locked
from harness.stacks.git import FILE, LINK, SUBMODULE, GitFile, Repository, blob_id
from harness.stacks.layouts import LAYOUTS, PYTHON_SUFFIXES, SourceLayout, is_native
from harness.stacks.names import WORKTREE, AtCommit
from harness.stacks.settings import StackConfig

_log = logging.getLogger(__name__)
# As git tells them apart: a scheme, or `host:path` with no slash before the colon.
_URL = re.compile(r"[^/]+:")
_FULL_HASH = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Snapshot:
    """A repository's files at one revision, or in its working tree."""

    repository: Repository
    layout: SourceLayout
    # For a working tree, the commit that is checked out.
    commit: str
    files: dict[str, GitFile]
    # Blob -> content, for the edits that git does not have yet.
    uncommitted: dict[str, bytes] = field(default_factory=dict)
    is_edited: bool = False

    @cached_property
    def laid(self) -> dict[str, str]:
        """Path in the package -> blob, for each file that is laid over the wheel."""
        files = {path: file for path, file in self.files.items() if self.layout.is_laid(path)}
        links = {path: file.blob for path, file in files.items() if file.mode == LINK}
        targets = self.read(links.values())
        for path, blob in links.items():
            target = posixpath.normpath(f"{posixpath.dirname(path)}/{os.fsdecode(targets[blob])}")
            files[path] = self.files.get(target, files[path])
        laid = {
            place: file.blob
            for path, file in files.items()
            if file.mode not in (LINK, SUBMODULE) and (place := self.layout.place(path))
        }
        return laid | {to: laid[of] for to, of in self.layout.copies.items() if of in laid}

    @cached_property
    def kept(self) -> tuple[str, ...]:
        """The start of the paths whose Python stays the wheel's: generated, or a submodule's."""
        submodules = [path for path, file in self.files.items() if file.mode == SUBMODULE]
        places = filter(None, map(self.layout.place, submodules))
        return (*self.layout.generated, *(f"{place}/" for place in places))

    @cached_property
    def key(self) -> str:
        return digest(self.layout.package, self.laid, self.kept)

    def read(self, blobs: Iterable[str]) -> dict[str, bytes]:
        committed = [blob for blob in blobs if blob not in self.uncommitted]
        return self.uncommitted | dict(self.repository.read(committed) if committed else ())

    def native_changes(self, other: "Snapshot") -> list[str]:
        return sorted(
            path
            for path, file in (other.files | self.files).items()
            if self.files.get(path) != other.files.get(path)
            and (file.mode == SUBMODULE or is_native(path))
        )


class Source:
    """One package's repository: the user's clone, which is only read, or ours of a URL."""

    def __init__(self, package: str, location: str, cache: Path) -> None:
        self.layout = LAYOUTS[package]
        self.location = redact(location)
        self._url = location if _URL.match(location) else None
        self._guard = cache / "guards" / f"source-{digest(self.location)}"
        self._fetched = False
        self._snapshots: dict[str, Snapshot] = {}
        self._reading = threading.Lock()
        folder = cache / "sources" / digest(self.location) if self._url else Path(location)
        self.repository = Repository(folder)
        try:
            self._working_tree = None if self._url else self.repository.working_tree()
        except GitError as error:
            raise UsageError(f"the source of {package} is no git repository: {error}") from error

    def commit(self, revision: str) -> str | None:
        if self._url is None:
            # A fresh clone has most branches only as the remote's.
            return self.repository.commit(revision) or self.repository.commit(f"origin/{revision}")
        with locked(self._guard):
            self.repository.create()
            os.utime(self.repository.folder)
            if _FULL_HASH.fullmatch(revision) and self.repository.commit(revision):
                return revision
            if not self._fetched:
                _log.info("fetching %s", self.location)
                mirrored = (f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "tags"))
                self.repository.fetch(self._url, *mirrored)
                self._fetched = True
            return self.repository.commit(revision) or self._fetch_alone(self._url, revision)

    def _fetch_alone(self, url: str, revision: str) -> str | None:
        """What is on no branch, such as pull/123/head."""
        try:
            self.repository.fetch(url, f"+{revision}:refs/asked/{digest(revision)}")
        except GitError:
            return None
        return self.repository.commit(f"refs/asked/{digest(revision)}")

    def snapshot(self, revision: str) -> Snapshot:
        """Read once, so that a command sees one state of a branch or a working tree."""
        with self._reading:
            if revision not in self._snapshots:
                found = self._edited() if revision == WORKTREE else self._committed(revision)
                self._snapshots[revision] = found
            return self._snapshots[revision]

    def _committed(self, revision: str) -> Snapshot:
        if not (commit := self.commit(revision)):
            raise UsageError(f"{self.location} has no commit {revision}")
        return Snapshot(self.repository, self.layout, commit, self.repository.files(commit))

    def _edited(self) -> Snapshot:
        if self._working_tree is None:
            raise UsageError(f"{self.location} has no working tree; name a commit instead")
        head = self._committed("HEAD")
        files, uncommitted = dict(head.files), {}
        for path in self.repository.edited():
            file, was = self._working_tree / path, files.get(path)
            if was and was.mode == SUBMODULE:
                files[path] = GitFile(SUBMODULE, WORKTREE)
            elif not file.is_file():
                files.pop(path, None)
            elif path.endswith(PYTHON_SUFFIXES) or is_native(path):
                content = file.read_bytes()
                files[path] = GitFile(FILE, blob_id(content))
                uncommitted[files[path].blob] = content
        is_edited = files != head.files
        return Snapshot(self.repository, self.layout, head.commit, files, uncommitted, is_edited)


class Sources:
    """Finds each package's source, from `--source` or the settings."""

    def __init__(self, config: StackConfig) -> None:
        self._config = config
        self._opened: dict[tuple[str, str], Source] = {}

    def given(self) -> dict[str, Source]:
        """In the order in which a bisect tries them."""
        locations = self._config.settings.sources
        return {name: self._open(name, locations[name]) for name in LAYOUTS if name in locations}

    def of(self, spec: AtCommit) -> Source:
        """A stack remembers its source, so that `repro` and the like need no `--source`."""
        if spec.package not in LAYOUTS:
            raise UsageError(f"{spec}: only {', '.join(LAYOUTS)} can be taken at a commit")
        project = self._config.project
        memo = project.cache / "source-of" / digest(str(project.root), str(spec))
        if location := self._config.settings.sources.get(spec.package):
            source = self._open(spec.package, location)
            write_atomically(memo, os.fsencode(source.location))
            return source
        if not memo.is_file():
            raise UsageError(f"{spec} needs --source {spec.package}=PATH_OR_URL")
        return self._open(spec.package, os.fsdecode(memo.read_bytes()))

    def _open(self, package: str, location: str) -> Source:
        if not _URL.match(location):
            location = str((self._config.project.root / Path(location).expanduser()).resolve())
        if (package, location) not in self._opened:
            self._opened[package, location] = Source(package, location, self._config.project.cache)
        return self._opened[package, location]


def parse_sources(options: Iterable[str]) -> dict[str, str]:
    """Each `PACKAGE=PATH_OR_URL` of a command line, with paths made absolute."""
    sources: dict[str, str] = {}
    for option in options:
        package, _, location = option.partition("=")
        if package not in LAYOUTS or not location:
            raise UsageError(
                f"--source {redact(option)} should be PACKAGE=PATH_OR_URL, "
                f"for one of {', '.join(LAYOUTS)}"
            )
        if package in sources:
            raise UsageError(f"--source names {package} twice")
        is_url = _URL.match(location)
        sources[package] = location if is_url else str(Path(location).expanduser().absolute())
    return sources
