"""Tells the host which of the user's files a cell touches, since its outcome depends on them."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from importlib import machinery
from pathlib import Path
from types import CodeType
from typing import Any

from harness.probe import channel

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/System", "/Library")
_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})
_ignored: tuple[str, ...] = ()


class SourceLoader(machinery.SourceFileLoader):
    """Skips bytecode, which misses an edit that keeps the file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def ignore(*folders: str | Path) -> None:
    global _ignored
    _ignored += tuple(f"{form}/" for f in folders for form in (f, Path(f).resolve()))


def is_users(path: str) -> bool:
    return bool(_ignored) and not f"{path}/".startswith(_ignored)


@functools.cache
def watch() -> None:
    package = Path(__file__).parent.parent
    ignore(package / "probe", package / "__init__.py", tempfile.gettempdir(), *_SYSTEM)
    # Not the whole prefix, which may be /usr or hold the project.
    ignore(Path(sys.prefix, "bin"), Path(sys.prefix, "lib"), *filter(None, sys.path))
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
    if event in _EVENTS:
        _report(event, *arguments)


def _report(event: str, target: Any, _mode: object = None, flags: int = 0) -> None:
    if not isinstance(target, (str, bytes, os.PathLike)):
        return
    path = os.path.abspath(os.fsdecode(target))  # noqa: PTH100 (resolving would follow links)
    if not is_users(path):
        return
    caller = sys._getframe(2).f_code
    if "rmtree" in caller.co_name:
        # It opens names relative to a descriptor, which the event does not show.
        return
    if event != "open":
        # The import system lists these, and a new file in one changes no other case.
        if path not in sys.path and "importlib" not in caller.co_filename:
            channel.send(read=path)
    elif flags & (os.O_WRONLY | os.O_CREAT):
        channel.send(wrote=path)
    elif not os.path.isdir(path):  # noqa: PTH112
        channel.send(read=path)
