"""The user's project: where its files are, and its `[tool.harness]` settings."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import platformdirs

from harness.errors import UsageError

_PACKAGE = Path(__file__).parent
PROBE = _PACKAGE.resolve() / "probe"
# A wheel carries the cases and their locks inside the package; a checkout has them beside it.
BUILTIN = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parent


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A table of a file that users edit: a mistyped key is an error."""


class Settings(Table, frozen=True):
    # Seconds and gigabytes for one cell. Memory defaults to a share of the machine's.
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 600
    memory_limit_gb: Annotated[float, msgspec.Meta(gt=0)] | None = None
    # Each is checked by the package that reads it, through `Project.table`.
    stacks: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    report: dict[str, Any] = {}
    publish: dict[str, Any] = {}


_T = TypeVar("_T")


@dataclass(frozen=True)
class Project:
    """The folder that a command runs in, and its settings."""

    root: Path
    settings: Settings

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The nearest folder with a pyproject.toml, else `start` itself with default settings."""
        start = (start or Path.cwd()).resolve()
        for folder in (start, *start.parents):
            if (file := folder / "pyproject.toml").is_file():
                table = read_toml(file).get("tool", {}).get("harness", {})
                return cls(folder, checked(table, Settings, f"{file}: [tool.harness]"))
        return cls(start, Settings())

    def table(self, name: str, kind: type[_T]) -> _T:
        where = f"{self.root / 'pyproject.toml'}: [tool.harness.{name}]"
        return checked(getattr(self.settings, name), kind, where)

    def with_sources(self, sources: dict[str, str]) -> "Project":
        """With a command line's sources in front of those in the settings."""
        stacks = dict(self.settings.stacks)
        if isinstance(configured := stacks.get("sources", {}), dict):
            stacks["sources"] = configured | sources
        return Project(self.root, msgspec.structs.replace(self.settings, stacks=stacks))

    @property
    def cases(self) -> Path:
        """The project's cases, or the built-in ones when it has none."""
        own = self.root / "cases"
        return own if own.is_dir() else BUILTIN / "cases"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def database(self) -> Path:
        return self.results / "results.db"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def cache(self) -> Path:
        chosen = os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_dir("export-harness")
        return Path(chosen).expanduser().resolve()


def case_file(root: Path, stored: str | Path) -> Path:
    """Where the path in an outcome leads. A built-in case's is relative to the harness."""
    own, builtin = root / stored, BUILTIN / stored
    return builtin if builtin.exists() and not own.exists() else own


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{file} is not valid UTF-8 TOML: {error}") from error


def checked(table: object, kind: type[_T], where: str) -> _T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {error}") from error
