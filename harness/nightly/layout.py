"""What may be on the data branch, and where. Its files are only ever added."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import msgspec

from harness.analysis import baselines
from harness.errors import UsageError
from harness.records import Lane, Stack
from harness.stacks import names
from harness.stacks.model import LOCK_FORMAT, Lock

# The version is in the name, so that a listing of the branch tells it.
MARKER = "FORMAT-1.md"
MARKER_TEXT = """\
This branch is the history of export-harness's nightly job. `harness nightly save` adds to it, and
`harness nightly load` rebuilds the database from it.
"""
HISTORY = "history"
# Case files of the regressions that `harness nightly explore` found.
EXPLORED = "explored"
# Folders that mirror those of the same name in results/.
MIRRORED = ("pins", "programs", baselines.FOLDER, EXPLORED)

_NO_LANE = "other"
_PLANS = "plans"
# No leading dot, which rules out `..` and all of git's own files.
_NAME = r"[\w\[%][\w.,=+%~\[\]-]{0,240}"
_LOCK = re.compile(rf"pins/locks/{_NAME}/{_NAME}/{_NAME}\.json", re.A)
_CONTENTS = {
    rf"pins/urls/(nightly|test|cpu)/{_NAME}/{_NAME}\.txt": rb"(?:https?://[\w.:-]+/[!-~]+\n)++",
    rf"pins/hashes/{_NAME}\.txt": rb"[0-9a-f]{64}\n",
    rf"pins/commits/{_NAME}\.txt": rb"[0-9a-f]{7,40}\n",
    rf"programs/\d+\.\d+\.\d+(\.post\d+)?/{_NAME}\.(pte|calls)": rb"(?s).+",
    rf"{EXPLORED}/program_\d+_\d+_\w{{1,100}}\.py": rb"[ -~\n]{1,50000}",
}


def is_mirrored(path: str) -> bool:
    return path.partition("/")[0] in MIRRORED


def check(path: str, content: bytes) -> None:
    """Raise ValueError unless later nights can read this as the kind of file that it names."""
    if _LOCK.fullmatch(path):
        return _check_lock(PurePosixPath(path), msgspec.json.decode(content, type=Lock))
    if re.fullmatch(rf"{baselines.FOLDER}/{_NAME}/{_NAME}/{_NAME}\.json", path, re.A):
        msgspec.json.decode(content, type=baselines.BaselineFile)
        return None
    for place, form in _CONTENTS.items():
        if re.fullmatch(place, path, re.A):
            if not re.fullmatch(form, content):
                raise ValueError("it is damaged")
            return None
    raise ValueError("no such file belongs on the data branch")


def _check_lock(path: PurePosixPath, lock: Lock) -> None:
    target, name = path.parts[2].removesuffix("-cpu"), unquote(path.parts[3])
    if (target, name) != (f"{lock.platform}-py{lock.python}", lock.name):
        raise ValueError("it locks another stack")
    if lock.format > LOCK_FORMAT:
        raise ValueError("it is from a newer harness")
    try:
        names.parse(name)
    except UsageError as error:
        raise ValueError(str(error)) from None


def without_halves(files: dict[str, Path]) -> dict[str, Path]:
    """A program and its calls are of use only together, and only from the same run."""

    def is_whole(path: str) -> bool:
        stem = path.rpartition(".")[0]
        return not path.startswith("programs/") or {f"{stem}.pte", f"{stem}.calls"} <= files.keys()

    return {path: file for path, file in files.items() if is_whole(path)}


def history_folder(stack: Stack) -> str:
    return f"{HISTORY}/{stack.lane or _NO_LANE}/{stack.day}"


def plan_folder(day: date) -> str:
    return f"{HISTORY}/{_PLANS}/{day}"


def recent_folders(paths: Iterable[str], nights: int) -> list[str]:
    """The history's folders for all releases and canaries, and the newest days of the rest."""
    folders = {path.rpartition("/")[0] for path in paths}
    chosen = []
    for lane in (*Lane, _NO_LANE, _PLANS):
        days = sorted(folder for folder in folders if folder.startswith(f"{HISTORY}/{lane}/"))
        chosen += days if lane in (Lane.RELEASE, Lane.CANARY) else days[-nights:]
    return chosen
