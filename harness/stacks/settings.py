"""`[tool.harness.stacks]`, with the environment's overrides, and the places it implies."""

import os
import platform
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from harness.errors import UsageError
from harness.packages import UNDER_TEST
from harness.project import Project, Table

_Url = Annotated[str, Meta(pattern=r"^https?://")]
_UnderTest = Annotated[str, Meta(pattern=f"^({'|'.join(UNDER_TEST)})$")]
_Torch = Annotated[str, Meta(pattern=r"^\d+\.\d+\.\d+(\.dev\d{8})?$")]


class StackSettings(Table, frozen=True):
    # Default: the two newest releases and the canary.
    matrix: Annotated[list[str], Meta(min_length=1)] | None = None
    # How many of each lane's newest pinned nightlies join the matrix.
    nightlies: Annotated[int, Meta(ge=0)] = 2
    python: Annotated[str, Meta(pattern=r"^3\.\d+$")] = "3.11"
    budget_gb: Annotated[float, Meta(gt=0)] | None = None
    cpu_wheels: bool = False
    index: _Url = "https://pypi.org/simple"
    nightly_index: _Url = "https://download.pytorch.org/whl/nightly/cpu"
    # Default: beside the nightly index, as on PyTorch's server.
    test_index: _Url | None = None
    cpu_index: _Url | None = None
    # From this day on, the torch for an executorch whose own pin cannot be read.
    built_for: dict[date, _Torch] = field(default_factory=dict)
    # Package -> a git repository of it: a URL, or a path relative to the project.
    sources: dict[_UnderTest, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StackConfig:
    """A project's stack settings, as they apply on this machine."""

    project: Project
    settings: StackSettings
    # Platform tags, to see which builds PyTorch's indexes have for another machine.
    wheel_platforms: tuple[str, ...] | None = None

    @classmethod
    def of(cls, project: Project) -> "StackConfig":
        return cls(project, project.table("stacks", StackSettings))

    @property
    def platform(self) -> str:
        system = "macos" if sys.platform == "darwin" else sys.platform
        return f"{system}-{platform.machine().lower()}"

    @property
    def cpu_wheels(self) -> bool:
        """Only Linux wheels come in a CUDA and a CPU build."""
        chosen = os.environ.get("HARNESS_CPU_WHEELS", "").lower()
        if chosen not in ("", "0", "1", "false", "true"):
            raise UsageError(f"HARNESS_CPU_WHEELS must be 1 or 0, not {chosen!r}")
        wanted = chosen in ("1", "true") if chosen else self.settings.cpu_wheels
        return wanted and self.platform.startswith("linux")

    @property
    def target(self) -> str:
        """What a lock is valid for, as a folder name."""
        return f"{self.platform}-py{self.settings.python}"

    @property
    def pins(self) -> Path:
        return self.project.results / "pins"

    @property
    def index(self) -> str:
        names = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
        return next(filter(None, map(os.environ.get, names)), self.settings.index)

    def pytorch_index(self, kind: str) -> str | None:
        """The address of the `nightly`, `test` or `cpu` index, if there is one."""
        nightly = os.environ.get("HARNESS_NIGHTLY_INDEX") or self.settings.nightly_index
        if kind == "nightly":
            return nightly
        if chosen := {"test": self.settings.test_index, "cpu": self.settings.cpu_index}[kind]:
            return chosen
        before, found, after = nightly.rpartition("/whl/nightly")
        return f"{before}/whl{'/test' if kind == 'test' else ''}{after}" if found else None

    def built_for(self, day: date) -> str | None:
        table = self.settings.built_for
        starts = [start for start in table if start <= day]
        return table[max(starts)] if starts else None
