"""The folder that is handed over. Only files that an earlier run put there are ever replaced."""

import re
import shutil
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.records import Outcome, Record

SUMMARY = "summary.json"


class ReproSummary(Record, frozen=True, kw_only=True, omit_defaults=False):
    """The contents of summary.json."""

    format: int = 1
    case: str
    flow: str
    stack: str
    # Of the case, and of the model in the script. They differ if shrinking changed the operators.
    fingerprint: str | None
    script_fingerprint: str | None
    verified: bool
    owner: str = ""
    # Empty where the owner is no upstream project.
    repository: str
    title: str
    # Set if it was shrunk.
    operators: list[str] | None = None
    operators_before: int | None = None
    first_diverging: str | None = None
    files: list[str]
    # Those of `files` that come from the user's machine as they are, or hold the user's source.
    private: tuple[str, ...] = ()


def default_name(outcome: Outcome) -> str:
    stack = Path(outcome.stack.name).name
    return re.sub(r"[^\w.=-]+", "-", f"{outcome.case[:100]}-{outcome.flow}-{stack[:100]}").strip(
        ".-"
    )


def earlier_files(folder: Path) -> list[Path]:
    """What an earlier run left in `folder`. Refuses a folder that is someone else's."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    try:
        summary = msgspec.json.decode((folder / SUMMARY).read_bytes(), type=ReproSummary)
    except (OSError, msgspec.DecodeError):
        raise UsageError(f"{folder} is neither an empty folder nor an earlier repro") from None
    files = [(folder / name).resolve() for name in summary.files]
    return [file for file in files if file.is_relative_to(folder.resolve())]


def hand_over(draft: Path, folder: Path, source: Path) -> None:
    """`source` is the case's file."""
    earlier = earlier_files(folder)
    if source in earlier:
        raise UsageError(f"{source} would be overwritten; choose another folder with --out")
    for name in files_in(draft):
        if (file := (folder / name).resolve()).exists() and file not in earlier and name != SUMMARY:
            raise UsageError(f"{file} would be overwritten; choose another folder with --out")
    for file in earlier:
        file.unlink(missing_ok=True)
    shutil.copytree(draft, folder, dirs_exist_ok=True)


def files_in(folder: Path) -> list[str]:
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
