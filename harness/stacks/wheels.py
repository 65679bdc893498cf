"""Reads and downloads wheels that do not come from the package index."""

import hashlib
import io
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import IO, Any

import requests
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from harness.digests import digest
from harness.errors import IncompleteError, UsageError
from harness.files import write_atomically
from harness.stacks import http
from harness.stacks.files import locked
from harness.stacks.index import Link, PytorchIndex, released_wheel
from harness.stacks.model import PYTORCH_INDEXES, Package, Unresolvable, Wheel, is_path
from harness.stacks.provenance import stamped_hash
from harness.stacks.settings import StackConfig
from harness.stacks.solver import Given

_CHUNK = 1 << 18


class Wheels:
    """Inspects and downloads the wheels that the package index does not serve."""

    def __init__(self, config: StackConfig) -> None:
        self._config = config
        self.indexes = {kind: PytorchIndex(config, kind) for kind in PYTORCH_INDEXES}

    def inspect(self, filename: str, source: str) -> Given:
        """What a lock needs of a wheel. Range requests fetch about a megabyte of it."""
        if is_path(source):
            with Path(source).open("rb") as file:
                return _read(file, filename, source)
        with self._opened(filename, source, whole=False) as (_, remote):
            return _read(remote, filename, source)

    def requirements(self, package: Package) -> list[Requirement]:
        """All that a locked build declares, wherever it comes from."""
        if package.wheel:
            filename, source = package.wheel.filename, package.wheel.source
        else:
            link = released_wheel(self._config.index, package)
            filename, source = link.filename, http.with_credentials(link.url, self._config.index)
        return self.inspect(filename, source).requirements()

    def fetch(self, wheel: Wheel) -> Path:
        """The wheel on disk, checked against its lock."""
        if is_path(wheel.source):
            with Path(wheel.source).open("rb") as local:
                _check_contents(local, wheel)
            return Path(wheel.source)
        cache = self._config.project.cache
        path = cache / "wheels" / wheel.contents / wheel.filename
        with locked(cache / "guards" / f"wheel-{wheel.contents}"):
            if not path.exists():
                self._download(wheel, path)
        return path

    def _download(self, wheel: Wheel, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft, sha256 = path.with_suffix(".part"), hashlib.sha256()
        with (
            self._opened(wheel.filename, wheel.source, whole=True) as (url, remote),
            draft.open("w+b") as file,
        ):
            while chunk := remote.read(_CHUNK):
                sha256.update(chunk)
                file.write(chunk)
            _check_contents(file, wheel)
        # Nightly pages give no hashes, so the first download sets the one that later ones need.
        record = self._config.pins / "hashes" / f"{wheel.filename}.{wheel.contents}.txt"
        first = record.read_text(encoding="utf-8-sig").strip() if record.exists() else ""
        for expected, source in ((first, record), (url.partition("#sha256=")[2], "its index")):
            if expected and expected != sha256.hexdigest():
                raise IncompleteError(
                    f"{wheel.filename} has SHA-256 {sha256.hexdigest()}, "
                    f"but {source} says {expected}"
                )
        if not first:
            write_atomically(record, f"{sha256.hexdigest()}\n".encode())
        draft.replace(path)

    @contextmanager
    def _opened(self, filename: str, source: str, whole: bool) -> Iterator[tuple[str, IO[bytes]]]:
        with http.session() as client:
            try:
                url, file = self._open(client, filename, source, whole)
            except http.Absent as error:
                raise Unresolvable(f"{filename} is no longer served: {error}") from None
            with file:
                yield url, file

    def _open(
        self, client: requests.Session, filename: str, source: str, whole: bool
    ) -> tuple[str, IO[bytes]]:
        index = self.indexes.get(source)
        if index is None:
            return source, _open_url(client, source, whole)
        project = parse_wheel_filename(filename)[0]

        def attempt(link: Link) -> tuple[str, IO[bytes]]:
            return link.url, _open_url(client, http.with_credentials(link.url, index.url), whole)

        fault: IncompleteError = http.Absent(f"the {source} index does not list it")
        if remembered := index.seen(project).get(filename):
            try:
                return attempt(remembered)
            except IncompleteError as error:
                fault = error
        # It may have moved. This also tells a wheel that is gone from an index that is down.
        index.refresh(project)
        if (current := index.seen(project).get(filename)) and current != remembered:
            return attempt(current)
        raise fault


def _open_url(client: requests.Session, url: str, whole: bool) -> IO[bytes]:
    with http.fetch(client, url, None if whole else {"Range": "bytes=0-0"}) as response:
        if response.status_code == 206:
            size = int(response.headers["Content-Range"].rpartition("/")[2])
            return io.BufferedReader(_Remote(client, url, size), _CHUNK)
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        file.writelines(response.iter_content(_CHUNK))
        file.seek(0)
        return file


class _Remote(io.RawIOBase):
    """A file read by range requests."""

    def __init__(self, client: requests.Session, url: str, size: int) -> None:
        self._client, self._url, self._size, self._position = client, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        wanted = {"Range": f"bytes={self._position}-{end - 1}"}
        with http.fetch(self._client, self._url, wanted) as response:
            data = response.content
        if len(data) != end - self._position:
            raise IncompleteError(f"{http.without_credentials(self._url)} changed while being read")
        buffer[: len(data)] = data
        self._position = end
        return len(data)


def _read(file: IO[bytes], filename: str, source: str) -> Given:
    try:
        name, version, _, _ = parse_wheel_filename(filename)
        archive = zipfile.ZipFile(file)
        entries = {entry.filename: (entry.CRC, entry.file_size) for entry in archive.infolist()}
        (metadata,) = filter(re.compile(r"[^/]+\.dist-info/METADATA").fullmatch, entries)
        headers = BytesHeaderParser().parsebytes(archive.read(metadata))
        stamp = f"{name}/version.py"
        version_py = archive.read(stamp).decode(errors="replace") if stamp in entries else ""
    except (InvalidWheelFilename, zipfile.BadZipFile, ValueError) as error:
        kind = UsageError if is_path(source) else IncompleteError
        raise kind(f"{filename} is not a valid wheel: {error}") from error
    python_files = {path: entries[path] for path in entries if path.endswith(".py")}
    python_files.pop(stamp, None)
    wheel = Wheel(
        filename=filename,
        source=source,
        size=file.seek(0, io.SEEK_END),
        contents=digest(entries),
        python_files=digest(python_files),
        git_hash=stamped_hash(version_py),
    )
    lines = tuple(
        f"{key}: {value}"
        for key in ("Requires-Dist", "Provides-Extra")
        for value in headers.get_all(key, [])
    )
    return Given(name, str(version), lines, wheel)


def _check_contents(file: IO[bytes], wheel: Wheel) -> None:
    if _read(file, wheel.filename, wheel.source).wheel != wheel:
        raise Unresolvable(
            f"{wheel.filename} was replaced after it was locked; "
            "`harness pin --again STACK` locks the new build"
        )
