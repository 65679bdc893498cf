"""Locks a case's extra requirements against a stack."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.digests import digest
from harness.errors import UsageError
from harness.files import write_atomically
from harness.packages import BUILT_FOR_TORCH, UNDER_TEST
from harness.records import Stack
from harness.redaction import redact
from harness.stacks.files import locked
from harness.stacks.local_packages import built_wheel
from harness.stacks.model import Layer, LayerTerms, Package, Unresolvable
from harness.stacks.settings import StackConfig
from harness.stacks.solver import Given, Problem, Solver
from harness.stacks.uv import Uv

_REFUSAL_SECONDS = 24 * 3600


class Layers:
    """Resolves what a case requires on top of a stack, and remembers the answer."""

    def __init__(self, config: StackConfig, uv: Uv, solver: Solver) -> None:
        self._config = config
        self._uv = uv
        self._solver = solver
        self._folder = config.project.cache / "layers"

    def lock(
        self,
        stack: Stack,
        builds: Sequence[Package],
        requirements: Sequence[str],
        base: Path,
        external: Path | None,
        terms: LayerTerms,
    ) -> Layer:
        """`builds` are the stack's locked packages, of which an `external` one has none."""
        if not requirements:
            return Layer()
        parsed = [_parse(text, base) for text in requirements]
        named = sorted(str(item) for item in parsed if isinstance(item, Requirement))
        local = [self._wheel(item, external) for item in parsed if isinstance(item, Path)]
        wheels = [package.wheel for package in local]
        key = digest(
            stack.key, named, wheels, self._config.index, *msgspec.to_builtins(terms).items()
        )
        solution, refusal = self._folder / f"{key}.json", self._folder / f"{key}.refused"
        with locked(self._config.project.cache / "guards" / f"layer-{key}"):
            if solution.exists():
                return msgspec.json.decode(solution.read_bytes(), type=Layer)
            if refusal.exists() and time.time() - refusal.stat().st_mtime < _REFUSAL_SECONDS:
                raise Unresolvable(refusal.read_text(encoding="utf-8"))
            try:
                extras = [line for text in named for line in self._of_extras(text, builds, stack)]
                layer = self._solve(stack, [*named, *extras], local, external, terms)
            except Unresolvable as error:
                write_atomically(refusal, str(error).encode())
                raise
            write_atomically(solution, msgspec.json.encode(layer))
        return layer

    def _of_extras(self, text: str, builds: Sequence[Package], stack: Stack) -> list[str]:
        """What `executorch[name]` brings. The resolver is not shown that package's metadata."""
        from harness.stacks.wheels import Wheels

        wanted = Requirement(text)
        name = canonicalize_name(wanted.name)
        build = next((package for package in builds if package.name == name), None)
        if not (wanted.extras and build and name in (*UNDER_TEST, *BUILT_FOR_TORCH)):
            return []
        python = {"python_version": ".".join(stack.python.split(".")[:2])}
        found = []
        for declared in Wheels(self._config).requirements(build):
            marker, declared.marker = declared.marker, None
            with_extra = marker and any(
                marker.evaluate(python | {"extra": extra}) for extra in wanted.extras
            )
            if marker and with_extra and not marker.evaluate(python | {"extra": ""}):
                found.append(str(declared))
        return found

    def _solve(
        self,
        stack: Stack,
        named: list[str],
        local: list[Given],
        external: Path | None,
        terms: LayerTerms,
    ) -> Layer:
        for package in local:
            if package.name in stack.versions:
                raise Unresolvable(f"a local package cannot replace the stack's {package.name}")
        versions = {name: v for name, v in stack.versions.items() if _is_version(v)}
        # A stack may pair these against their own requirements, so those are not read again.
        fixed = [
            Given(name, version)
            for name, version in versions.items()
            if external or name in (*UNDER_TEST, *BUILT_FOR_TORCH) or _is_unreleased(version)
        ]
        wanted = [*named, *(package.name for package in local)]
        kept = ", ".join(f"{name} {versions[name]}" for name in UNDER_TEST if name in versions)
        problem = Problem(
            redact(f"{', '.join(wanted)} on {stack.name}, which keeps {kept}"),
            wanted,
            given=[*fixed, *local],
            constraints=[f"{name}=={version}" for name, version in versions.items()],
            overrides=[f"{name}=={versions[name]}" for name in terms.keeps if name in versions],
            python=(str(external), stack.python) if external else None,
        )
        cutoffs = [stack.day] if terms.day_first else [stack.day, None]
        try:
            packages = self._solver.solve(problem, [None] if external else cutoffs)
        except Unresolvable:
            if external:
                raise
            loose = replace(problem, constraints=(), preferred=versions)
            packages = self._solve_moving(loose, fixed, local, stack.day)
        added = tuple(p for p in packages if not _is_same(p.version, stack.versions.get(p.name)))
        return Layer(added, tuple(p.name for p in added if p.name in stack.versions))

    def _solve_moving(
        self, problem: Problem, fixed: list[Given], local: list[Given], day: date
    ) -> tuple[Package, ...]:
        """Moves the stack's other packages, as far as those under test allow it."""
        # This names a conflict with a fixed version, which the overrides below would hide.
        self._solver.solve(problem, [None])
        released = [f"{p.name}=={p.version}" for p in fixed if not _is_unreleased(p.version)]
        unreleased = [p for p in fixed if _is_unreleased(p.version)]
        whole = replace(
            problem,
            requirements=[*problem.requirements, *released],
            given=[*unreleased, *local],
            overrides=[*problem.overrides, *released, *(p.name for p in unreleased)],
        )
        return self._solver.solve(whole, [day, None])

    def _wheel(self, path: Path, external: Path | None) -> Given:
        from harness.stacks.wheels import Wheels

        if path.is_dir():
            path = built_wheel(self._config.project, self._uv, path, external)
        return Wheels(self._config).inspect(path.name, str(path))


def _parse(text: str, base: Path) -> Requirement | Path:
    """As for pip, a bare word is a package's name even if a folder has that name."""
    text = text.strip()
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        pass
    else:
        location = urlsplit(requirement.url or "")
        if requirement.url and location.scheme in ("", "file"):
            text = unquote(location.path)
        elif requirement.url or not text.endswith(".whl"):
            return requirement
    path = (base / Path(text).expanduser()).resolve()
    is_project = (path / "pyproject.toml").is_file() or (path / "setup.py").is_file()
    if text and (is_project or (path.suffix == ".whl" and path.is_file())):
        return path
    raise UsageError(
        f"{text!r} is not a requirement, and {path} is neither a wheel "
        "nor a folder with a pyproject.toml or setup.py"
    )


def _is_same(version: str, other: str | None) -> bool:
    return other is not None and (not _is_version(other) or Version(version) == Version(other))


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def _is_unreleased(text: str) -> bool:
    return Version(text).is_devrelease or Version(text).local is not None
