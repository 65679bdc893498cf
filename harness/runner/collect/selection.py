"""Which files and cells the user asked for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import UsageError
from harness.project import Project, case_file
from harness.runner.collect import keywords, pasted
from harness.runner.collect.casefile import PROGRAMS, CaseFile
from harness.runner.collect.flows import DEFAULT_FLOWS

# Files with a case that has this tag run only when they are asked for.
EXTENDED = "extended"
SUFFIXES = (*pasted.SUFFIXES, *PROGRAMS, ".ptd")


@dataclass(frozen=True)
class Selection:
    """The paths and filters of a command line."""

    paths: tuple[Path, ...] = ()
    flows: tuple[str, ...] = ()
    keyword: str = ""
    tags: tuple[str, ...] = ()
    # Include the cases tagged `extended`.
    everything: bool = False
    shard: tuple[int, int] = (1, 1)
    # From pytest's node ids: a file, and `case[@stack][::flow]` in it.
    names: tuple[tuple[Path, str], ...] = ()
    # Only the flows whose programs need this system, such as "macos".
    runs_on: str | None = None
    # Case files that count among the project's, though they are not in cases/.
    added: tuple[Path, ...] = ()
    # Also the flows that a file names for the nightly job.
    nightly: bool = False

    def files(self, project: Project) -> list[CaseFile]:
        return self.scan(project)[0]

    def scan(self, project: Project) -> tuple[list[CaseFile], bool]:
        """The files, and whether the selection has every case of the project."""
        is_whole = not (self.paths or self.keyword or self.tags or self.names)
        found: dict[Path, CaseFile] = {}
        data = [given.resolve() for given in self.paths if given.suffix == ".ptd"]
        if data and [given.suffix for given in self.paths].count(".pte") != 1:
            raise UsageError(f"{data[0].name} holds only weights; name one .pte file with it")
        for given in self.paths or (project.cases, *self.added):
            # The commands that the harness prints name built-in cases as `cases/...`.
            is_case = given.parts[:1] == ("cases",) and len(given.parts) > 1
            path = (case_file(Path.cwd(), given) if is_case else given).resolve()
            if path.is_dir():
                # Naming the whole of `cases/` is no request for the extended suites.
                named = path.name != "cases" and path != project.root
                if not (files := case_files_under(path, project.root)):
                    raise UsageError(f"no file in {given} imports `harness`, so it has no case")
                for file in files:
                    if named or self._wants_file(file):
                        found.setdefault(file.path, file)
                    else:
                        is_whole = False
            elif not path.is_file():
                raise UsageError(f"there is no file or folder {given}")
            elif path.suffix not in SUFFIXES:
                raise UsageError(f"{given} is none of these kinds of file: {' '.join(SUFFIXES)}")
            elif path not in data:
                found.setdefault(path, CaseFile(path, project.root, data))
        return list(found.values()), is_whole

    def flows_for(self, named: Iterable[str], nightly: Iterable[str] = ()) -> list[str]:
        own = list(named)
        if not self.flows:
            return list(
                dict.fromkeys([*(own or DEFAULT_FLOWS), *(nightly if self.nightly else ())])
            )
        return [flow for flow in dict.fromkeys(self.flows) if not own or flow in (*own, *nightly)]

    def matches(self, case: str, flow: str, tags: Iterable[str], file: Path) -> bool:
        if self.tags and not set(self.tags).intersection(tags):
            return False
        named = [re.sub("@[^:]*(:[^:]+)?", "", name) for path, name in self.names if path == file]
        if named and not {case, case.partition("[")[0], f"{case}::{flow}"}.intersection(named):
            return False
        words = "\0".join([case, flow, *tags, file.name]).lower()
        return self._keyword_matches(words)

    def describe(self) -> str:
        options = [f"--flow {flow}" for flow in self.flows] + [f"--tag {tag}" for tag in self.tags]
        keyword = [f"-k {self.keyword!r}"] if self.keyword else []
        return " ".join([*map(str, self.paths or ["cases/"]), *keyword, *options])

    @cached_property
    def _keyword_matches(self) -> Callable[[str], bool]:
        return keywords.matcher(self.keyword) if self.keyword.strip() else lambda _: True

    def _wants_file(self, file: CaseFile) -> bool:
        """Decided before the import, which for a generated suite is not cheap."""
        tags = {*file.header.tags, *(tag for d in file.declarations for tag in d.tags)}
        return self.everything or EXTENDED not in tags or bool(tags.intersection(self.tags))


def case_files_under(folder: Path, root: Path) -> list[CaseFile]:
    files = (CaseFile(path, root) for path in python_files_under(folder))
    return [file for file in files if file.kind == "cases"]


def python_files_under(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "_")) and not Path(folder, name, "pyvenv.cfg").exists()
        )
        for name in sorted(names):
            path = Path(folder, name)
            if name.endswith(".py") and not name.startswith((".", "_")) and path.is_file():
                yield path
