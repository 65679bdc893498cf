"""Writing a file whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
