"""The files that set a repository up for the harness."""

import json
import re
from collections.abc import Iterator
from importlib import metadata, resources
from pathlib import Path

from harness.errors import UsageError

UNKNOWN_SOURCE = "OWNER/export-harness@COMMIT"
_SOURCE = re.compile(r"([\w.-]+/[\w.-]+)@(\w[\w./-]*)", re.A)
_IGNORED = ("results", "reports")


def installed_source() -> str:
    """Where this harness came from, as OWNER/NAME@COMMIT, if pip took it from GitHub."""
    origin = json.loads(
        metadata.distribution("export-harness").read_text("direct_url.json") or "{}"
    )
    name = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{name[1]}@{commit}" if name and commit else UNKNOWN_SOURCE


def set_up(root: Path, source: str) -> Iterator[str]:
    """Write what is missing, and say of each file what was done."""
    if not (parts := _SOURCE.fullmatch(source)):
        raise UsageError(f"the harness's source is written OWNER/NAME@COMMIT, not {source!r}")
    files = {"pyproject.toml": "[tool.harness]\n"}
    if not any((root / "cases").rglob("*.py")):
        files["cases/models.py"] = _starter("models.py.txt")
    for name in ("nightly.yml", "bisect.yml"):
        text = _starter(name).replace("<repository>", parts[1]).replace("<commit>", parts[2])
        files[f".github/workflows/{name}"] = text
    for name, text in files.items():
        yield f"{'Wrote' if _create(root / name, text) else 'Kept'} {name}"
    yield _ignore(root / ".gitignore")


def _starter(name: str) -> str:
    return resources.files(__package__).joinpath("starter", name).read_text(encoding="utf-8")


def _create(file: Path, text: str) -> bool:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    return True


def _ignore(file: Path) -> str:
    present = file.read_bytes().decode(errors="replace") if file.exists() else ""
    rules = {line.strip().strip("/") for line in present.splitlines()}
    if not (missing := [f"/{folder}/" for folder in _IGNORED if folder not in rules]):
        return f"Kept {file.name}"
    start = "\n" if present and not present.endswith("\n") else ""
    with file.open("a", encoding="utf-8") as stream:
        stream.write(start + "".join(f"{rule}\n" for rule in missing))
    return f"Added {' and '.join(missing)} to {file.name}"
