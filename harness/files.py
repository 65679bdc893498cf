"""Writing a file whole or not at all, and telling hidden files."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def is_hidden(file: Path, base: Path) -> bool:
    """Whether it, or what it links to, has a name such as .env on the way from `base`."""
    way = [*file.relative_to(base).parts, file.resolve().name]
    return any(name.startswith(".") for name in way)


@contextmanager
def replacing(file: Path, suffix: str | None = None) -> Iterator[Path]:
    """Gives a draft, which takes the file's place if all goes well."""
    if file.exists() and not file.is_file():
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        yield file
        return
    target = file.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}{suffix or file.suffix}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(file: Path, content: bytes) -> None:
    # Another suffix, so that a search for such files never meets a draft.
    with replacing(file, ".tmp") as draft:
        draft.write_bytes(content)


@contextmanager
def spooling(file: Path) -> Iterator[IO[bytes]]:
    """Gives a stream with no name on disk, so that even a process that is killed leaves no file."""
    with (
        replacing(file, ".tmp") as draft,
        # On the file's own disk, unless it is a device.
        tempfile.TemporaryFile(dir=None if draft == file else draft.parent) as stream,
    ):
        yield stream
        stream.seek(0)
        with draft.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
