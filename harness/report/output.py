"""Puts a finished site in the place of the last one, and touches nobody else's files."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from harness.errors import UsageError
from harness.files import write_atomically
from harness.records import Record

# Holds the list of the site's files, the lock, and the draft while there is one.
STATE = ".harness-report"
_NAME = re.compile(r"(?:[a-z]+/)?\w[\w.-]*")


class _FileList(Record, frozen=True, omit_defaults=False):
    files: list[str]
    format: int = 1


def write_site(files: Iterable[tuple[str, bytes]], out: Path) -> None:
    """`files` are relative names with their contents. They appear in that order, once all exist."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is not a folder")
    state = out / STATE
    state.mkdir(parents=True, exist_ok=True)
    manifest, draft = state / "files.json", state / "draft"
    with FileLock(state / "lock"):
        earlier = _read(manifest)
        # Left by a render that was killed.
        shutil.rmtree(draft, ignore_errors=True)
        try:
            names = _draft(files, draft, out, earlier)
            # Claimed first, so that the next render can clean up after a kill among the moves.
            _write(manifest, earlier.union(names))
            for folder in {(out / name).parent for name in names}:
                folder.mkdir(exist_ok=True)
            for number, name in enumerate(names):
                (draft / str(number)).replace(out / name)
            _remove(out, earlier.difference(names))
            _write(manifest, names)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft(
    files: Iterable[tuple[str, bytes]], draft: Path, out: Path, earlier: set[str]
) -> list[str]:
    draft.mkdir()
    names: list[str] = []
    for name, content in files:
        if obstacle := _obstacle(out, name, earlier):
            raise UsageError(
                f"{obstacle} was not written by `harness report`, and is in the way;"
                " move it, or choose another folder with --out"
            )
        (draft / str(len(names))).write_bytes(content)
        names.append(name)
    return names


def _obstacle(out: Path, name: str, earlier: set[str]) -> Path | None:
    file = out / name
    if "/" in name and (file.parent.is_symlink() or file.parent.is_file()):
        return file.parent
    return file if os.path.lexists(file) and (name not in earlier or file.is_dir()) else None


def _remove(out: Path, names: set[str]) -> None:
    for name in names:
        if not _obstacle(out, name, names):
            (out / name).unlink(missing_ok=True)
    for folder in {(out / name).parent for name in names} - {out}:
        with suppress(OSError):
            folder.rmdir()


def _read(manifest: Path) -> set[str]:
    if not manifest.exists():
        return set()
    try:
        names = msgspec.json.decode(manifest.read_bytes(), type=_FileList).files
    except msgspec.DecodeError as error:
        raise UsageError(f"{manifest} is damaged ({error}); delete the old site") from error
    return set(filter(_NAME.fullmatch, names))


def _write(manifest: Path, names: Iterable[str]) -> None:
    write_atomically(manifest, msgspec.json.encode(_FileList(sorted(names))))
