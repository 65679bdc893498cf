"""Tells the host which of the user's files a cell opens through Python.

An edit to one of them is an edit of the case, and `repro` takes them along. Native code reads
unseen, so this alone never shows that an outcome still holds; see `graph_digest`.
"""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from importlib import machinery
from pathlib import Path
from types import CodeType
from typing import Any

from harness.probe import channel, overlay

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/System", "/Library")
_ignored: tuple[str, ...] = ()


class SourceLoader(machinery.SourceFileLoader):
    """Skips bytecode, which misses an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def ignore(*folders: str | Path) -> None:
    global _ignored
    _ignored += tuple(f"{form}/" for f in folders for form in (f, Path(f).resolve()))


def is_users(path: str) -> bool:
    return bool(_ignored) and path.startswith("/") and not f"{path}/".startswith(_ignored)


@functools.cache
def watch() -> None:
    package = Path(__file__).parent.parent
    ignore(package / "probe", package / "__init__.py", tempfile.gettempdir(), *_SYSTEM)
    # Not the whole prefix, which may be /usr or hold the project.
    ignore(Path(sys.prefix, "bin"), Path(sys.prefix, "lib"), *filter(None, sys.path))
    ignore(*overlay.linked_folders())
    sys.path_hooks.insert(0, _find_in_users_folder)
    sys.addaudithook(_audit)


def _find_in_users_folder(folder: str) -> machinery.FileFinder:
    if not (Path(folder).is_dir() and is_users(str(Path(folder).absolute()))):
        raise ImportError("left to the usual finder")
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (SourceLoader, machinery.SOURCE_SUFFIXES),
    )


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "ctypes.dlopen"):
        return
    try:
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 (resolve follows links)
    except (TypeError, FileNotFoundError):
        # A descriptor, or the working folder is gone. Neither is a reason for the call to fail.
        return
    if not is_users(path):
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
        channel.send(wrote=path)
    elif os.path.isfile(path):  # noqa: PTH113 (Path raises on a name that is too long)
        channel.send(read=path)
