"""Which stacks a name stands for, and their order in time."""

import logging
from datetime import UTC, date, datetime

from packaging.version import Version

from harness.errors import UsageError
from harness.packages import CORE
from harness.records import Lane
from harness.stacks import names
from harness.stacks.locking import Locker
from harness.stacks.model import Pin, Unresolvable
from harness.stacks.releases import Releases
from harness.stacks.settings import StackConfig

_log = logging.getLogger(__name__)


class Lanes:
    """Expands aliases and ranges into stacks."""

    def __init__(self, config: StackConfig, releases: Releases, locker: Locker) -> None:
        self._config = config
        self._releases = releases
        self._locker = locker

    def resolve(self, text: str) -> list[Pin]:
        spec = names.parse(text)
        if not isinstance(spec, names.Range):
            return [self._one(text)]
        first, last = names.parse(spec.first), names.parse(spec.last)
        # The ends of a range of nights need not be nights that have a build.
        start, end = (
            _night(parsed) if isinstance(parsed, names.Nightly) else self._one(written)
            for parsed, written in ((first, spec.first), (last, spec.last))
        )
        if not (pins := self._within(start, end)):
            raise Unresolvable(f"no night in {text} has builds for {self._config.target}")
        if isinstance(first, names.Nightly) and isinstance(last, names.Nightly):
            missing = (last.day - first.day).days + 1 - len(pins)
            if missing:
                _log.warning("%s: %d of these nights have no build", text, missing)
        return pins

    def between(self, first: Pin, last: Pin) -> list[Pin]:
        return sorted({first, *self._within(first, last), last}, key=_position)

    def earlier(self, pin: Pin) -> list[Pin]:
        if pin.lane is None:
            return []
        return [other for other in self._members(pin) if _position(other) < _position(pin)]

    def matrix(self) -> list[Pin]:
        settings = self._config.settings
        declared = settings.matrix or self.newest_releases(2)
        pins = {pin: None for text in declared for pin in self.resolve(text)}
        for lane in names.NIGHTLY_LANES:
            pins |= dict.fromkeys(self._pinned(lane)[::-1][: settings.nightlies])
        lanes = [*Lane, None]
        return sorted(pins, key=lambda pin: (lanes.index(pin.lane), _position(pin)))

    def newest_releases(self, count: int) -> list[str]:
        """The newest releases, and the canary if there is one."""
        releases = list(self._releases.of("executorch"))[-count:]
        return [*map(str, releases), *(pin.name for pin in self._canaries(releases[-1])[-1:])]

    def _one(self, text: str) -> Pin:
        match spec := names.parse(text):
            case names.Release(version):
                return Pin(str(self._releases.find("executorch", version)), Lane.RELEASE)
            case names.Newest(lane):
                return self._newest(lane)
            case names.Nightly():
                if _night(spec) not in self._pinned(spec.lane):
                    self._locker.pairing.require_night(spec)
                return _night(spec)
            case names.ReleaseCandidate(version):
                if not (version := version or max(self._locker.pairing.candidates(), default=None)):
                    raise Unresolvable("the test index has no release candidate at present")
                name = f"rc:{version.major}.{version.minor}.{version.micro}"
            case names.Builds():
                name = str(self._spelled(spec))
            case names.Mix(base, packages, donor):
                name = str(names.Mix(self._one(base).name, packages, self._one(donor).name))
            case names.AtCommit(base, package, revision):
                name = str(names.AtCommit(self._one(base).name, package, revision))
            case names.Range():
                raise UsageError(f"{text} is a range, where one stack is needed")
        return Pin(name, self._locker.lock(name).lane)

    def _spelled(self, spec: names.Builds) -> names.Builds:
        """With 2.16 written as 2.16.0, so that one stack has one name."""
        builds = dict(spec.builds)
        for name in CORE:
            if isinstance(build := builds.get(name), Version) and not build.is_devrelease:
                builds[name] = self._releases.find(name, build)
        return names.Builds(builds)

    def _newest(self, lane: Lane) -> Pin:
        if lane in names.NIGHTLY_LANES:
            if not (days := self._locker.pairing.nights(lane)):
                raise Unresolvable(f"the index has no {lane} for {self._config.target}")
            if days[-1] < datetime.now(UTC).date():
                _log.warning("%s has no build of today; its newest is of %s", lane, days[-1])
            return _night(names.Nightly(lane, days[-1]))
        release = max(self._releases.of("executorch"))
        if lane is Lane.RELEASE:
            return Pin(str(release), lane)
        if not (canaries := self._canaries(release)):
            raise Unresolvable(f"there is no canary: executorch {release} has the newest torch")
        return canaries[-1]

    def _within(self, first: Pin, last: Pin) -> list[Pin]:
        for pin in (first, last):
            if pin.lane is None:
                raise UsageError(f"{pin.name} is in no lane, so it cannot end a range")
        if first.lane != last.lane:
            raise UsageError(f"{first.name} and {last.name} are in different lanes")
        start, end = _position(first), _position(last)
        if start > end:
            raise UsageError(f"{first.name} is newer than {last.name}; put the older one first")
        return [pin for pin in self._members(last) if start <= _position(pin) <= end]

    def _members(self, last: Pin) -> list[Pin]:
        """The lane of `last`, oldest first, and complete at least that far."""
        if isinstance(spec := names.parse(last.name), names.Nightly):
            days = self._locker.pairing.nights(spec.lane, until=spec.day)
            listed = {_night(names.Nightly(spec.lane, day)) for day in days}
            return sorted({*listed, *self._pinned(spec.lane)}, key=_position)
        releases = self._releases.of("executorch")
        if last.lane is Lane.RELEASE:
            return [Pin(str(version), Lane.RELEASE) for version in releases]
        return [pin for version in releases for pin in self._canaries(version)]

    def _canaries(self, release: Version) -> list[Pin]:
        return [
            Pin(str(names.Builds({"executorch": release, "torch": torch})), Lane.CANARY)
            for torch in self._locker.canary_torches(release)
        ]

    def _pinned(self, lane: Lane) -> list[Pin]:
        pinned = self._locker.files.pinned_names(self._config.cpu_wheels)
        return [Pin(name, lane) for name in pinned if name.startswith(f"{lane}:")]


def _night(night: names.Nightly) -> Pin:
    return Pin(str(night), night.lane)


def _position(pin: Pin) -> tuple[Version | str | date, ...]:
    return names.position(names.parse(pin.name)) if pin.lane else ()
