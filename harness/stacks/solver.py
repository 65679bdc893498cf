"""Turns requirements into exact packages, as they would have resolved on a given day."""

import re
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from harness.errors import UsageError
from harness.redaction import redact
from harness.stacks.model import Package, Unresolvable, Wheel
from harness.stacks.settings import StackConfig
from harness.stacks.uv import Uv

# Fixed, so that a lock does not depend on the C library of the machine that made it.
_UV_PLATFORMS = {
    "linux-x86_64": "x86_64-manylinux_2_35",
    "linux-aarch64": "aarch64-manylinux_2_35",
    "macos-arm64": "aarch64-apple-darwin",
}


@dataclass(frozen=True)
class Given:
    """A package whose build is already chosen. uv sees only its metadata."""

    name: str
    version: str
    # Its Requires-Dist and Provides-Extra lines.
    metadata: tuple[str, ...] = ()
    wheel: Wheel | None = None

    def requirements(self) -> list[Requirement]:
        lines = (line.partition(": ") for line in self.metadata)
        return [Requirement(value) for key, _, value in lines if key == "Requires-Dist"]


@dataclass(frozen=True)
class Problem:
    title: str
    requirements: Sequence[str]
    given: Sequence[Given] = ()
    constraints: Sequence[str] = ()
    # Requirements that hold whatever other packages declare; a bare name for a given package.
    overrides: Sequence[str] = ()
    # Versions to keep where nothing rules them out.
    preferred: Mapping[str, str] = field(default_factory=dict)
    # An interpreter and its version, in place of the configured one.
    python: tuple[str, str] | None = None


def around(day: date) -> list[date | None]:
    """Cut-offs to try: companions are often published a little later. None is now."""
    return [day, day + timedelta(days=3), day + timedelta(days=14), None]


class Solver:
    """Runs uv's resolver."""

    def __init__(self, config: StackConfig, uv: Uv) -> None:
        self._config = config
        self._uv = uv

    def solve(self, problem: Problem, cutoffs: Sequence[date | None]) -> tuple[Package, ...]:
        """The solution as of the first cut-off that has one."""
        for cutoff in cutoffs[:-1]:
            try:
                return self._solve(problem, cutoff)
            except Unresolvable:
                continue
        return self._solve(problem, cutoffs[-1])

    def _solve(self, problem: Problem, cutoff: date | None) -> tuple[Package, ...]:
        with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
            folder = Path(scratch)
            stubs = {given.name: _stub(given, folder) for given in problem.given}
            overrides = [stubs.get(line, line) for line in problem.overrides]
            _write(folder / "in.txt", [stubs.get(line, line) for line in problem.requirements])
            _write(folder / "constraints.txt", [*problem.constraints, *stubs.values()])
            _write(folder / "overrides.txt", overrides)
            _write(folder / "out.txt", [f"{n}=={v}" for n, v in problem.preferred.items()])
            options = "in.txt -c constraints.txt --overrides overrides.txt -o out.txt"
            self._compile(problem, cutoff, folder, f"{options} --annotation-style line")
            chosen, users = _read_solution(folder / "out.txt")

            # Only this format has sizes and the platform's own hashes, but it has no graph.
            _write(folder / "exact.txt", [chosen[name] for name in chosen.keys() - stubs.keys()])
            self._compile(problem, cutoff, folder, "exact.txt --no-deps -o pylock.toml")
            pylock = tomllib.loads((folder / "pylock.toml").read_text(encoding="utf-8"))

        entries = {entry["name"]: entry for entry in pylock.get("packages", [])}
        given = {package.name: package for package in problem.given}
        packages = []
        for name, line in sorted(chosen.items()):
            needs = tuple(sorted(other for other in chosen if name in users[other]))
            if name in given:
                version, wheel = given[name].version, given[name].wheel
                size = wheel.size if wheel else 0
                package = Package(name=name, version=version, size=size, needs=needs, wheel=wheel)
            else:
                package = _package(entries[name], line, needs)
            packages.append(package)
        return tuple(packages)

    def _compile(self, problem: Problem, cutoff: date | None, folder: Path, options: str) -> None:
        platform = self._config.platform
        if platform not in _UV_PLATFORMS:
            raise UsageError(f"executorch has no wheels for {platform}; use --python")
        python, version = problem.python or (self._uv.python, self._config.settings.python)
        self._uv.run(
            *("pip", "compile", "--no-header", *options.split()),
            *("--python", python, "--python-version", version),
            *("--python-platform", _UV_PLATFORMS[platform]),
            *([f"--exclude-newer={cutoff}T23:59:59Z"] if cutoff else []),
            doing=f"resolve {problem.title}",
            cwd=folder,
        )


def _write(file: Path, lines: Iterable[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _stub(given: Given, folder: Path) -> str:
    """A requirement on a wheel that holds the metadata alone, so that nothing is downloaded."""
    stem = f"{given.name.replace('-', '_')}-{given.version}"
    path = folder / f"{stem}-py3-none-any.whl"
    header = ["Metadata-Version: 2.1", f"Name: {given.name}", f"Version: {given.version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", "\n".join([*header, *given.metadata, ""]))
    return f"{given.name} @ {path.as_uri()}"


def _read_solution(file: Path) -> tuple[dict[str, str], dict[str, list[str]]]:
    """For each package, its exact requirement and the packages that need it."""
    chosen, users = {}, {}
    for line in file.read_text(encoding="utf-8").splitlines():
        if found := re.fullmatch(r"(([\w.-]+)(?:==| @ )\S+)\s*(?:# via (.*))?", line):
            chosen[found[2]] = found[1]
            users[found[2]] = (found[3] or "").split(", ")
    return chosen, users


def _package(entry: dict[str, Any], line: str, needs: tuple[str, ...]) -> Package:
    files = entry.get("wheels") or [entry[kind] for kind in ("sdist", "archive") if kind in entry]
    hashes = {file.get("hashes", {}).get("sha256") for file in files} - {None}
    return Package(
        name=entry["name"],
        version=entry.get("version", "0"),
        hashes=tuple(sorted(hashes)),
        size=max((file.get("size", 0) for file in files), default=0),
        needs=needs,
        url=redact(line.partition(" @ ")[2]),
    )
