"""Chooses the builds of torch, torchvision and torchao that go with an executorch build."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.errors import IncompleteError, UsageError
from harness.github import GitHubError
from harness.packages import BUILT_FOR_TORCH, CORE
from harness.records import Lane
from harness.stacks import names
from harness.stacks.index import Link, PytorchIndex, release_days
from harness.stacks.model import Lock, Unresolvable
from harness.stacks.releases import Releases
from harness.stacks.settings import StackConfig
from harness.stacks.solver import Given, Problem
from harness.stacks.torch_pin import torch_pin
from harness.stacks.wheels import Wheels

# A night belongs to a lane if all of these have a wheel for it.
_NIGHTLY_PROJECTS = {
    Lane.NIGHTLY: ("executorch", "torch", "torchvision"),
    Lane.NIGHTLY_EXECUTORCH: ("executorch",),
}


@dataclass
class Choice:
    """The builds under test. The resolver fills in the rest."""

    name: str
    day: date
    # A version comes from the package index.
    builds: dict[str, Version | Given] = field(default_factory=dict)
    lane: Lane | None = None
    order: tuple[int, ...] = ()
    preferred: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def problem(self, always: Sequence[str]) -> Problem:
        exact = [
            name if isinstance(build, Given) else f"{name}=={build}"
            for name, build in self.builds.items()
        ]
        given = [build for build in self.builds.values() if isinstance(build, Given)]
        # Lowering to XNNPACK imports torchao, which many nightlies do not declare.
        executorch = self.builds["executorch"]
        unreleased = isinstance(executorch, Given) and not self.preferred
        requirements = [*exact, *always, *(["torchao"] if unreleased else [])]
        return Problem(self.name, requirements, given, overrides=exact, preferred=self.preferred)


class Pairing:
    """Chooses the torch and executorch builds of a stack that is no plain release."""

    def __init__(self, config: StackConfig, releases: Releases) -> None:
        self._config = config
        self._releases = releases
        self._wheels = Wheels(config)
        self._nightly, self._test, self._cpu = self._wheels.indexes.values()

    def nights(self, lane: Lane, until: date = date.max) -> list[date]:
        """The lane's days. The index is read unless what was seen before reaches `until`."""
        days = []
        for project in _NIGHTLY_PROJECTS[lane]:
            if not any(link.day and link.day >= until for link in self._nightly.usable(project)):
                self._nightly.refresh(project)
            days.append({link.day for link in self._nightly.usable(project) if link.day})
        return sorted(set.intersection(*days))

    def candidates(self) -> list[Version]:
        """Versions on the test index that are newer than every release."""
        if not self._config.pytorch_index("test"):
            return []
        self._test.refresh("executorch", required=False)
        newest = max(self._releases.of("executorch"))
        versions = [Version(link.version.public) for link in self._test.usable("executorch")]
        return [version for version in versions if version > newest and not version.is_prerelease]

    def require_night(self, night: names.Nightly) -> None:
        for project in _NIGHTLY_PROJECTS[night.lane]:
            self._dated(project, night.day)

    def night(self, night: names.Nightly) -> Choice:
        day = night.day
        choice = Choice(str(night), day, lane=night.lane, order=names.order(night))
        self.require_night(night)
        self._take(choice, self._nightly, self._dated("executorch", day))
        if night.lane is Lane.NIGHTLY:
            self._take(choice, self._nightly, self._dated("torch", day))
            self._add_nightly_torchao(choice, SpecifierSet())
        self._complete(choice, self._nightly)
        return choice

    def candidate(self, version: Version) -> Choice:
        choice = Choice(f"rc:{version}", _today())
        self._take(choice, self._test, self._exact(self._test, "executorch", version))
        self._complete(choice, self._test)
        return choice

    def listed(self, spec: names.Builds, release: Lock | None) -> Choice:
        """The named builds, and otherwise as little change to executorch's own stack as can be."""
        choice = Choice(str(spec), date.min, preferred=release.versions if release else {})
        for name, build in spec.builds.items():
            day: date | None = None
            if isinstance(build, str):
                choice.builds[name], day = self._located(name, build), _today()
            elif build.is_devrelease:
                link = self._exact(self._nightly, name, build)
                self._take(choice, self._nightly, link)
                day = link.day or _today()
            elif name in CORE:
                choice.builds[name] = found = self._releases.find(name, build)
                day = self._releases.of(name)[found]
            else:
                choice.builds[name] = build
            choice.day = max(choice.day, day or date.min)
        if release:
            shipped = Version(release.versions["torch"])
            if choice.builds.setdefault("torch", shipped) == shipped:
                choice.builds.setdefault("torchvision", Version(release.versions["torchvision"]))
        self._complete(choice, self._nightly)
        return choice

    def same_as(self, lock: Lock) -> Choice:
        choice = Choice(lock.name, lock.day, {}, lock.lane, lock.order, lock.versions)
        choice.notes += lock.notes
        spec = names.parse(lock.name)
        listed = spec.builds if isinstance(spec, names.Builds) else {}
        for package in lock.packages:
            if wheel := package.wheel:
                choice.builds[package.name] = self._wheels.inspect(wheel.filename, wheel.source)
            elif package.name in (*BUILT_FOR_TORCH, *listed):
                choice.builds[package.name] = Version(package.version)
        return choice

    def move_to_cpu(self, choice: Choice) -> None:
        """Take the same versions from PyTorch's CPU index."""
        for name in BUILT_FOR_TORCH:
            version = choice.builds.get(name)
            if not isinstance(version, Version):
                continue
            # These link against torch's CUDA libraries, so they must all move together.
            if name in ("torch", "torchvision", "torchaudio"):
                self._take(choice, self._cpu, self._exact(self._cpu, name, version))
            elif links := self._matching(self._cpu, name, _is(version), required=False):
                self._take(choice, self._cpu, links[-1])
            else:
                choice.notes.append(f"the cpu index lacks {name} {version}; using the usual build")

    def _complete(self, choice: Choice, index: PytorchIndex) -> None:
        """Add what is not yet chosen; `index` has the builds that are not released."""
        executorch = choice.builds["executorch"]
        if isinstance(executorch, Given):
            if "torch" not in choice.builds:
                self._add_torch(choice, executorch, index)
            torchao = _declared(executorch, "torchao")
            if "torchao" not in choice.builds and any(".dev" in s.version for s in torchao):
                self._add_nightly_torchao(choice, torchao)
            elif "torchao" not in choice.builds and torchao and self._config.pytorch_index("test"):
                self._add_unreleased_torchao(choice, torchao)
        torch = choice.builds["torch"]
        if isinstance(torch, Given) and "torchvision" not in choice.builds:
            self._add_torchvision(choice, torch)

    def _add_torch(self, choice: Choice, executorch: Given, index: PytorchIndex) -> None:
        wanted = self._wanted_torch(choice, executorch)
        if any(".dev" in clause.version for clause in wanted):
            index = self._nightly
        elif released := self._releases.matching("torch", wanted):
            choice.builds["torch"] = released[0]
            return
        elif index is self._nightly:
            index = self._test
        if not (links := self._matching(index, "torch", lambda link: link.version in wanted)):
            raise Unresolvable(f"{choice.name} needs torch{wanted}, which no index has")
        self._take(choice, index, links[0])

    def _wanted_torch(self, choice: Choice, executorch: Given) -> SpecifierSet:
        """An exact requirement, else the pin in the source, else a floor, else the user's word."""
        declared = _declared(executorch, "torch")
        stated, wheel = _built_for(declared), executorch.wheel
        is_exact = any(clause.operator == "==" for clause in declared)
        # Between releases, the pin moves while a floor may stay behind.
        if stated and (is_exact or not Version(executorch.version).is_devrelease):
            return stated
        setting = self._config.built_for(choice.day)
        fallback = stated or (SpecifierSet(f"=={setting}") if setting else None)
        try:
            pinned = torch_pin(wheel.git_hash) if wheel and wheel.git_hash else None
        except GitHubError as error:
            if fallback is None:
                raise IncompleteError(
                    f"cannot read the torch pin of {choice.name}: {error}"
                ) from error
            pinned = None
        if pinned:
            return SpecifierSet(f"=={pinned}")
        if fallback is None:
            raise Unresolvable(
                f"{choice.name} declares no torch, and no pin was found in its source; "
                "name its torch in [tool.harness.stacks.built-for]"
            )
        origin = "the wheel's lower bound" if stated else "built-for"
        choice.notes.append(f"no pin was read from the source; {origin} says torch{fallback}")
        return fallback

    def _add_unreleased_torchao(self, choice: Choice, wanted: SpecifierSet) -> None:
        """From the test index, unless a release fits, which is left to the resolver."""
        if any(wanted.filter(release_days(self._config.index, "torchao"))):
            return
        links = self._matching(self._test, "torchao", lambda x: x.version in wanted, required=False)
        if links:
            self._take(choice, self._test, links[0])

    def _add_torchvision(self, choice: Choice, torch: Given) -> None:
        index = self._wheels.indexes.get(torch.wheel.source if torch.wheel else "")
        if index is None:
            choice.notes.append("torchvision may not match this torch; name one if cases use it")
            return
        index.refresh("torchvision")
        night = Version(torch.version).dev
        # A nightly is built on that day's torch or, when that is late, on the day before's.
        links = [x for x in index.usable("torchvision") if (x.version.dev or 0) >= (night or 0)]
        nearest = sorted(links, key=lambda link: link.version.dev or 0) if night else links[::-1]
        for link in nearest[:3]:
            vision = self._wheels.inspect(link.filename, index.kind)
            if _declared(vision, "torch").contains(torch.version, prereleases=True):
                choice.builds["torchvision"] = vision
                if link.version.dev != night:
                    choice.notes.append(f"torchvision {link.version} is the one for this torch")
                return
        raise Unresolvable(f"the {index.kind} index has no torchvision for torch {torch.version}")

    def _add_nightly_torchao(self, choice: Choice, wanted: SpecifierSet) -> None:
        def fits(link: Link) -> bool:
            in_time = link.day is not None and link.day <= choice.day
            return in_time and wanted.contains(link.version, prereleases=True)

        self._matching(self._nightly, "torchao", lambda x: x.day == choice.day, required=False)
        links = list(filter(fits, self._nightly.usable("torchao")))
        if links:
            link = max(links, key=lambda link: (link.day, link.version))
            self._take(choice, self._nightly, link)
            if link.day != choice.day:
                choice.notes.append(f"no torchao nightly of that day fits; using {link.version}")
        else:
            choice.notes.append("no torchao nightly fits; using a release")

    def _take(self, choice: Choice, index: PytorchIndex, link: Link) -> None:
        given = self._wheels.inspect(link.filename, index.kind)
        choice.builds[given.name] = given

    def _located(self, name: str, location: str) -> Given:
        link = Link.parse(location if "://" in location else Path(location).absolute().as_uri())
        if link is None:
            raise UsageError(f"{location} is not named like a wheel")
        if not self._nightly.suits(link):
            raise UsageError(f"{link.filename} is not a wheel for {self._config.target}")
        source = location if "://" in location else str(Path(location).expanduser().absolute())
        given = self._wheels.inspect(link.filename, source)
        if given.name != name:
            raise UsageError(f"{location} is a wheel of {given.name}, not of {name}")
        return given

    def _matching(
        self, index: PytorchIndex, project: str, fits: Callable[[Link], bool], required: bool = True
    ) -> list[Link]:
        # Candidates are replaced under their names, so remembered hashes go stale.
        if index is self._test or not any(map(fits, index.usable(project))):
            index.refresh(project, required=required)
        return list(filter(fits, index.usable(project)))

    def _exact(self, index: PytorchIndex, project: str, version: Version) -> Link:
        if links := self._matching(index, project, _is(version)):
            return links[-1]
        known = [link.version.public for link in index.usable(project)]
        raise Unresolvable(
            f"the {index.kind} index has no {project} {version} for {self._config.target}."
            + names.suggestion(str(version), known)
        )

    def _dated(self, project: str, day: date) -> Link:
        if links := self._matching(self._nightly, project, lambda link: link.day == day):
            return links[-1]
        elsewhere = any(link.day == day for link in self._nightly.seen(project).values())
        days = sorted({link.day for link in self._nightly.usable(project) if link.day})
        nearest = [*[d for d in days if d < day][-1:], *[d for d in days if d > day][:1]]
        platforms = f" for {self._config.target}, only for other platforms or Pythons"
        raise Unresolvable(
            f"{project} has no nightly of {day}{platforms if elsewhere else ''}"
            + (f". Nearest: {', '.join(map(str, nearest))}" if nearest else "")
        )


def _today() -> date:
    return datetime.now(UTC).date()


def _is(version: Version) -> Callable[[Link], bool]:
    return lambda link: Version(link.version.public) == Version(version.public)


def _declared(given: Given, package: str) -> SpecifierSet:
    found = SpecifierSet()
    for needed in given.requirements():
        applies = not needed.marker or needed.marker.evaluate({"extra": ""})
        if canonicalize_name(needed.name) == package and applies:
            found &= needed.specifier
    return found


def _built_for(declared: SpecifierSet) -> SpecifierSet | None:
    """The torch that a wheel was compiled against: an open bound names it by its floor."""
    for clause in declared:
        if clause.operator == "==":
            return SpecifierSet(str(clause))
        if clause.operator in (">=", "~="):
            floor = Version(clause.version)
            nightly = len(str(floor.dev)) == len("YYYYMMDD")
            return SpecifierSet(f"=={floor.public if nightly else floor.base_version}")
    return None
