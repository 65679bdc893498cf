"""Tells the host which of the user's files a cell touches, since its outcome depends on them."""

from __future__ import annotations

import functools
import os
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import machinery
from pathlib import Path, PurePath
from types import CodeType, FrameType, ModuleType
from typing import Any

from harness.probe import channel

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/System", "/Library")
_LISTINGS = frozenset({"os.listdir", "os.scandir"})
_EVENTS = _LISTINGS | {"open", "ctypes.dlopen", "sqlite3.connect"}
_PATH_MODULES = frozenset({"os", "posixpath", "genericpath", "pathlib", "glob"})
# Hidden folders such as .venv, and names such as <string> that tracebacks take for files.
_NO_DATA = re.compile(r"/[.<]")
_stat = os.stat
_ignored: tuple[str, ...] = ()
_project = ""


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
    global _project
    _project = f"{Path.cwd()}/"
    package = Path(__file__).parent.parent
    ignore(package / "probe", package / "__init__.py", tempfile.gettempdir(), *_SYSTEM)
    # Not the whole prefix, which may be /usr or hold the project.
    ignore(Path(sys.prefix, "bin"), Path(sys.prefix, "lib"), *filter(None, sys.path))
    sys.path_hooks.insert(0, _find_in_users_folder)
    sys.addaudithook(_audit)
    # These raise no audit event.
    for name in ("stat", "lstat", "access"):
        _observe(os, name, _on_test)
    _observe(os.path, "join", _on_join)
    _observe(PurePath, "__str__", _on_string)
    sys.meta_path.insert(0, _SafetensorsFinder())
    for name in sys.modules.keys() & {"safetensors", "safetensors.torch", "safetensors.numpy"}:
        _observe(sys.modules[name], "safe_open", _on_native_read)


def _observe(owner: object, name: str, observer: Callable[..., None]) -> None:
    """Have `observer` called first, with the caller's frame, the function and its arguments."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def observed(*args: Any, **kwargs: Any) -> Any:
        observer(sys._getframe(1), function, *args, **kwargs)
        return function(*args, **kwargs)

    # Strict export then traces the function, as it would without the harness.
    vars(observed)["_torchdynamo_inline"] = function
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.update([observed] if function in able else [])
    setattr(owner, name, observed)


class _SafetensorsFinder:
    """The usual checkpoint format is read natively, from a path that may be any string."""

    def find_spec(self, name: str, path: Any, target: object = None) -> machinery.ModuleSpec | None:
        spec = machinery.PathFinder.find_spec(name, path) if name == "safetensors" else None
        if spec and spec.origin:
            spec.loader = _SafetensorsLoader(name, spec.origin)
        return spec


class _SafetensorsLoader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _observe(module, "safe_open", _on_native_read)


def _find_in_users_folder(folder: str) -> machinery.FileFinder:
    if not (Path(folder).is_dir() and is_users(str(Path(folder).absolute()))):
        raise ImportError("left to the usual finder")
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (SourceLoader, machinery.SOURCE_SUFFIXES),
    )


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (path := _users_path(arguments[0])):
        _report(event, path, sys._getframe(1), *arguments[2:])


def _users_path(target: object) -> str | None:
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    try:
        path = os.path.abspath(os.fsdecode(target))  # noqa: PTH100 (resolving would follow links)
    except FileNotFoundError:
        # The working folder was removed, which is no reason for the call to fail.
        return None
    return path if is_users(path) else None


def _report(event: str, path: str, caller: FrameType, flags: int = 0) -> None:
    if "rmtree" in caller.f_code.co_name:
        # It opens names relative to a descriptor, which the event does not show.
        return
    if event in _LISTINGS:
        # Searches for modules and packages list these, and a new file in one changes no other case.
        searched = path in sys.path or "importlib" in caller.f_code.co_filename
        if not searched or _is_users_call(caller):
            channel.send(read=path)
    elif flags & (os.O_WRONLY | os.O_CREAT):
        channel.send(wrote=path)
    elif (kind := _kind(path)) == stat.S_IFREG or (event == "open" and kind != stat.S_IFDIR):
        channel.send(read=path)


def _on_test(caller: FrameType, _: object, /, *args: Any, **kwargs: Any) -> None:
    path = _users_path(args[0] if args else kwargs.get("path"))
    if not path or kwargs.get("dir_fd") is not None or not _is_for_the_case(path, caller):
        return
    # Code that takes a file or else a URL or a text tests those too.
    if (kind := _kind(path)) is not None and ":/" not in path:
        if kind != stat.S_IFDIR:
            channel.send(read=path)
        # `resolve` tests each folder above a file, and those differ between checkouts.
        elif not any(f"{known}/".startswith(f"{path.rstrip('/')}/") for known in sys.path):
            # The host takes this for the folder's presence, whatever is in it.
            channel.send(read=f"{path}/?")


def _on_join(caller: FrameType, join: Callable[..., str], /, *args: Any, **kwargs: Any) -> None:
    if _is_users_code(caller):
        _named(join(*args, **kwargs), caller)


def _on_string(caller: FrameType, spell: Callable[[PurePath], str], path: PurePath) -> None:
    _named(spell(path), caller)


def _on_native_read(caller: FrameType, _: object, /, *args: Any, **kwargs: Any) -> None:
    if path := _users_path(args[0] if args else kwargs.get("filename")):
        channel.send(read=path)


def _named(target: str, caller: FrameType) -> None:
    """A path that is made into a string may be on its way to native code."""
    path = _users_path(target)
    if path and _is_for_the_case(path, caller) and _kind(path) == stat.S_IFREG:
        channel.send(read=path)


def _kind(path: str) -> int | None:
    """0 if nothing is there, and None if nothing could be."""
    try:
        return stat.S_IFMT(_stat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except (OSError, ValueError):
        return None


def _is_users_code(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith("/") and is_users(file)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_users_call(caller: FrameType) -> bool:
    frames = (frame for frame in _outwards(caller) if _module(frame) not in _PATH_MODULES)
    return _is_users_code(next(frames, caller))


def _is_for_the_case(path: str, caller: FrameType) -> bool:
    """Libraries also look for tools and caches, which differ between machines."""
    if _is_users_call(caller):
        return True
    if not path.startswith(_project) or _NO_DATA.search(path, len(_project) - 1):
        return False
    for frame in _outwards(caller):
        if _is_users_code(frame) or _module(frame) == "importlib":
            return _is_users_code(frame)
    return False
