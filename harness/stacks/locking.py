"""Finds a name's lock, or makes it."""

import hashlib
import logging
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from harness.digests import digest
from harness.errors import UsageError
from harness.records import Lane
from harness.stacks import names
from harness.stacks.files import locked
from harness.stacks.lockfiles import Lockfiles
from harness.stacks.mixing import mixed
from harness.stacks.model import LOCK_FORMAT, Lock, Package
from harness.stacks.overlays import overlaid
from harness.stacks.provenance import look_up_commits
from harness.stacks.releases import Releases
from harness.stacks.settings import StackConfig
from harness.stacks.solver import Problem, Solver, around
from harness.stacks.sources import Sources

if TYPE_CHECKING:
    from harness.stacks.pairing import Choice, Pairing

_log = logging.getLogger(__name__)
# Older torchvisions accept any torch, so a resolver would fall back to them.
_TORCHVISION = "torchvision>=0.15"
# Some executorch builds use torch, or pkg_resources from setuptools, without declaring it.
_ALWAYS = ("torch", _TORCHVISION, "setuptools")


class Locker:
    """Gives each name its exact packages, resolving only where no lock is kept."""

    def __init__(self, config: StackConfig, releases: Releases, solver: Solver) -> None:
        self._config = config
        self._releases = releases
        self._solver = solver
        self._known: dict[tuple[str, bool], Lock] = {}
        self.files = Lockfiles(config)
        self.sources = Sources(config)

    @cached_property
    def pairing(self) -> "Pairing":
        # Imported late: it brings the HTTP libraries, which a known lock does not need.
        from harness.stacks.pairing import Pairing

        return Pairing(self._config, self._releases)

    def lock(self, name: str) -> Lock:
        return self._lock(name, self._config.cpu_wheels)

    def plain(self, name: str) -> Lock:
        """The lock on the package index's builds, whatever the `cpu-wheels` setting."""
        return self._lock(name, cpu=False)

    def existing(self, name: str) -> Lock | None:
        """The lock, if it takes no resolving."""
        spec, cpu = names.parse(name), self._config.cpu_wheels
        if isinstance(spec, names.Mix):
            ready = self.existing(spec.base) and self.existing(spec.donor)
            return self.lock(name) if ready else None
        if isinstance(spec, names.AtCommit):
            return self.lock(name) if self.existing(spec.base) else None
        return self._known.get((name, cpu)) or self._find(name, spec, cpu)

    def keep(self, name: str, again: bool) -> Lock:
        """Lock `name` for other machines too: in locks/, or with the history."""
        spec, cpu = names.parse(name), self._config.cpu_wheels
        # A release candidate is replaced under its name.
        if (again or isinstance(spec, names.ReleaseCandidate)) and not names.is_mix(name):
            for variant in {cpu} if _is_dated(spec) else sorted({False, cpu}):
                lock = self._known[name, variant] = self._make(spec, variant)
                self._store(spec, lock, variant)
        if isinstance(spec, names.Release | names.Builds) and "@" not in name:
            lock = self.plain(name)
            if not _has_wheels(lock) and self.files.committed(name) != lock:
                self.files.commit(lock)
        look_up_commits(self._config, self.lock(name))
        return self.lock(name)

    def _lock(self, name: str, cpu: bool) -> Lock:
        if (name, cpu) in self._known:
            return self._known[name, cpu]
        spec = names.parse(name)
        lock: Lock | None
        if isinstance(spec, names.Mix):
            lock = mixed(name, self.lock(spec.base), self.lock(spec.donor), spec.packages)
        elif isinstance(spec, names.AtCommit):
            snapshot = self.sources.of(spec).snapshot(spec.revision)
            lock = overlaid(name, self.lock(spec.base), snapshot)
        elif not (lock := self._find(name, spec, cpu)):
            # Workers that start together must all end up with the same lock.
            with locked(self._config.project.cache / "guards" / f"lock-{digest(name, cpu)}"):
                if not (lock := self._find(name, spec, cpu)):
                    lock = self._make(spec, cpu)
                    self._store(spec, lock, cpu)
                    look_up_commits(self._config, lock)
        return self._known.setdefault((name, cpu), lock)

    def _find(self, name: str, spec: names.Spec, cpu: bool) -> Lock | None:
        return (
            (None if cpu else self.files.committed(name))
            or self.files.pinned(name, cpu)
            or self.files.cached(name, (cpu, _local_wheels(spec)))
        )

    def _store(self, spec: names.Spec, lock: Lock, cpu: bool) -> None:
        if _has_wheels(lock) and "@" not in lock.name:
            self.files.pin(lock, cpu)
        else:
            self.files.cache(lock, (cpu, _local_wheels(spec)))
        for note in lock.notes:
            _log.warning("%s: %s", lock.name, note)

    def _make(self, spec: names.Spec, cpu: bool) -> Lock:
        match spec:
            case names.Release(version) if not cpu:
                return self._release(version)
            case names.Release(version):
                choice = self.pairing.same_as(self.plain(str(version)))
            case names.Builds() if cpu:
                choice = self.pairing.same_as(self.plain(str(spec)))
            case names.Builds():
                choice = self._builds(spec)
            case names.Nightly():
                choice = self.pairing.night(spec)
            case names.ReleaseCandidate(Version() as version):
                choice = self.pairing.candidate(version)
            case _:
                raise AssertionError(f"{spec} is not the name of one stack")
        self._add_torchvision(choice)
        if cpu:
            self.pairing.move_to_cpu(choice)
        cutoffs = around(choice.day)
        if isinstance(spec, names.Nightly):
            # Some dependency is released almost daily. As of the Sunday before, a week's nights
            # differ only in the builds under test, and equal builds can share their outcomes.
            cutoffs.insert(0, choice.day - timedelta(days=choice.day.isoweekday()))
        packages = self._solver.solve(choice.problem(_ALWAYS), cutoffs)
        return self._new(choice.name, choice.lane, choice.order, choice.day, packages, choice.notes)

    def _release(self, version: Version) -> Lock:
        day = self._releases.of("executorch")[self._releases.find("executorch", version)]
        problem = Problem(f"executorch {version}", [f"executorch=={version}", *_ALWAYS])
        # Never as of today: open bounds would admit a torch that it was not built for.
        packages = self._solver.solve(problem, around(day)[:-1])
        order = names.order(names.Release(version))
        return self._new(str(version), Lane.RELEASE, order, day, packages, [])

    def _builds(self, spec: names.Builds) -> "Choice":
        executorch, torch = spec.builds["executorch"], spec.builds.get("torch")
        if not isinstance(executorch, Version) or executorch.is_prerelease:
            return self.pairing.listed(spec, None)
        choice = self.pairing.listed(spec, self.plain(str(executorch)))
        is_pair = len(spec.builds) == 2
        if is_pair and isinstance(torch, Version) and torch in self.canary_torches(executorch):
            choice.lane, choice.order = Lane.CANARY, names.order(spec)
        return choice

    def canary_torches(self, release: Version) -> list[Version]:
        """Those newer than the release's own that came out before the next release did."""
        shipped = Version(self.plain(str(release)).versions["torch"])
        later = [day for other, day in self._releases.of("executorch").items() if other > release]
        end = min(later, default=date.max)
        return [t for t, day in self._releases.of("torch").items() if t > shipped and day < end]

    def _add_torchvision(self, choice: "Choice") -> None:
        """Resolved apart, since overriding torch also silences torchvision's pin on it."""
        torch = choice.builds["torch"]
        if "torchvision" not in choice.builds and isinstance(torch, Version):
            problem = Problem(f"a torchvision for torch {torch}", [f"torch=={torch}", _TORCHVISION])
            pair = self._solver.solve(problem, around(self._releases.of("torch")[torch]))
            version = next(package.version for package in pair if package.name == "torchvision")
            choice.builds["torchvision"] = Version(version)

    def _new(
        self,
        name: str,
        lane: Lane | None,
        order: tuple[int, ...],
        day: date,
        packages: tuple[Package, ...],
        notes: list[str],
    ) -> Lock:
        return Lock(
            format=LOCK_FORMAT,
            name=name,
            lane=lane,
            order=order,
            day=day,
            platform=self._config.platform,
            python=self._config.settings.python,
            notes=tuple(notes),
            packages=packages,
        )


def _is_dated(spec: names.Spec) -> bool:
    return isinstance(spec, names.Nightly | names.ReleaseCandidate)


def _has_wheels(lock: Lock) -> bool:
    return any(package.wheel for package in lock.packages)


def _local_wheels(spec: names.Spec) -> dict[str, str]:
    """Path -> SHA-256, so that a rebuilt wheel is locked again."""
    found = {}
    for build in spec.builds.values() if isinstance(spec, names.Builds) else ():
        if isinstance(build, str) and "://" not in build:
            path = Path(build).expanduser().absolute()
            if not path.is_file():
                raise UsageError(f"there is no wheel {path}")
            with path.open("rb") as file:
                found[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found
