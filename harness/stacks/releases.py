"""Which releases of executorch and torch exist, and when each was published."""

from datetime import date
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from harness.digests import digest
from harness.files import write_atomically
from harness.project import BUILTIN
from harness.records import Record
from harness.redaction import redact
from harness.stacks.files import read_json
from harness.stacks.model import Unresolvable
from harness.stacks.settings import StackConfig

_FORMAT = 1
# executorch 0.4 introduced `to_edge_transform_and_lower`; 2.5 is its torch.
_OLDEST = {"executorch": Version("0.4.0"), "torch": Version("2.5.0")}


class _ReleasesFile(Record, frozen=True):
    format: int
    releases: dict[str, dict[str, date]]


class Releases:
    """Answers from the committed list, and asks the index only about what that lacks."""

    def __init__(self, config: StackConfig) -> None:
        self._config = config
        self._own = config.project.root / "locks" / "releases.json"
        self._cached = config.project.cache / "releases" / f"{digest(redact(config.index))}.json"
        self._fresh = False

    @cached_property
    def _committed(self) -> dict[str, dict[str, date]]:
        return _read(self._own if self._own.is_file() else BUILTIN / "locks" / "releases.json")

    @cached_property
    def _known(self) -> dict[str, dict[str, date]]:
        cached = _read(self._cached)
        return {name: cached.get(name, {}) | self._committed.get(name, {}) for name in _OLDEST}

    def of(self, package: str) -> dict[Version, date]:
        """Oldest first."""
        if not self._known[package]:
            self.refresh()
        return dict(sorted((Version(v), day) for v, day in self._known[package].items()))

    def matching(self, package: str, specifier: SpecifierSet) -> list[Version]:
        if not any(specifier.filter(self.of(package))):
            self.refresh()
        return list(specifier.filter(self.of(package)))

    def find(self, package: str, version: Version) -> Version:
        """`version` as the index spells it."""
        if found := self.matching(package, SpecifierSet(f"=={version}")):
            return found[0]
        known = list(self.of(package))
        if not known:
            raise Unresolvable(f"the package index has no release of {package}")
        same_series = [other for other in known if other.release[:2] == version.release[:2]]
        nearest = max((other for other in known if other < version), default=known[0])
        raise Unresolvable(
            f"there is no {package} release {version}. Did you mean "
            f"{same_series[0] if same_series else nearest}? "
            f"Supported releases: {', '.join(map(str, known))}"
        )

    def refresh(self) -> None:
        from harness.stacks.index import release_days

        if self._fresh:
            return
        for package, oldest in _OLDEST.items():
            days = release_days(self._config.index, package)
            listed = {str(version): day for version, day in days.items() if version >= oldest}
            self._known[package] = listed | self._committed.get(package, {})
        self._fresh = True
        self._write(self._cached)

    def uncommitted(self) -> list[Version]:
        """executorch releases that came after the committed list was written."""
        newest = max(map(Version, self._committed.get("executorch", ())), default=None)
        return [version for version in self.of("executorch") if newest and version > newest]

    def commit(self) -> None:
        """Keep what is known in the project, unless it is there or built in already."""
        if self._known != self._committed:
            self._write(self._own)
            self._committed = dict(self._known)

    def _write(self, file: Path) -> None:
        releases = {
            package: dict(sorted(days.items(), key=lambda item: Version(item[0])))
            for package, days in self._known.items()
        }
        text = msgspec.json.format(msgspec.json.encode(_ReleasesFile(_FORMAT, releases)))
        write_atomically(file, text + b"\n")


def _read(file: Path) -> dict[str, dict[str, date]]:
    return read_json(file, _ReleasesFile, _FORMAT).releases if file.is_file() else {}
