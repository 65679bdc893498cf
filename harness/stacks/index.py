"""Reads project pages: the package index's releases, and the wheels on PyTorch's indexes."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, ProjectPage

from harness.errors import IncompleteError, UsageError
from harness.files import write_atomically
from harness.redaction import redact
from harness.stacks import http
from harness.stacks.files import timestamp
from harness.stacks.model import Package
from harness.stacks.settings import StackConfig


@dataclass(frozen=True)
class Link:
    url: str
    filename: str
    version: Version
    tags: frozenset[tags.Tag]

    @classmethod
    def parse(cls, url: str) -> "Link | None":
        filename = unquote(urlsplit(url).path.rpartition("/")[2])
        try:
            _, version, _, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            return None
        return cls(url, filename, version, wheel_tags)

    @property
    def day(self) -> date | None:
        """A nightly's day, from its `.devYYYYMMDD`."""
        try:
            return date.fromisoformat(str(self.version.dev))
        except ValueError:
            return None


def _page(index: str, project: str) -> list[DistributionPackage]:
    url = f"{index.rstrip('/')}/{project}/"
    with (
        http.session() as client,
        http.fetch(client, url, {"Accept": ACCEPT_JSON_PREFERRED}) as response,
    ):
        try:
            files = ProjectPage.from_response(response, project).packages
        except ValueError as error:
            raise IncompleteError(redact(f"{url} is not a project page: {error}")) from None
    return [file for file in files if not file.is_yanked]


def release_days(index: str, project: str) -> dict[Version, date]:
    """When each final release got its first wheel."""
    days: dict[Version, date] = {}
    for file in _page(index, project):
        link = Link.parse(file.url)
        if link and not link.version.is_prerelease and file.upload_time:
            days[link.version] = min(file.upload_time.date(), days.get(link.version, date.max))
    if not days:
        raise IncompleteError(
            redact(f"{index} lists no release of {project} with an upload time; locks need those")
        )
    return days


def released_wheel(index: str, package: Package) -> Link:
    for file in _page(index, package.name):
        if file.digests.get("sha256") in package.hashes and (link := Link.parse(file.url)):
            return link
    raise IncompleteError(redact(f"{index} lists no wheel of {package.name} {package.version}"))


class PytorchIndex:
    """The nightly, test or cpu index. It remembers every wheel, since listings drop old ones."""

    def __init__(self, config: StackConfig, kind: str) -> None:
        self.kind = kind
        self._config = config
        self._links: dict[str, dict[str, Link]] = {}
        self._refreshed: set[str] = set()

    @property
    def url(self) -> str:
        if url := self._config.pytorch_index(self.kind):
            return url
        raise UsageError(f"set {self.kind}-index in [tool.harness.stacks]")

    def seen(self, project: str) -> dict[str, Link]:
        """By file name, for all platforms."""
        if project not in self._links:
            files = sorted((self._config.pins / "urls" / self.kind / project).glob("*.txt"))
            urls = [url for file in files for url in file.read_text(encoding="utf-8-sig").split()]
            self._links[project] = {link.filename: link for link in map(Link.parse, urls) if link}
        return self._links[project]

    def refresh(self, project: str, *, required: bool = True) -> None:
        if project in self._refreshed:
            return
        try:
            files = _page(self.url, project)
        except http.Absent as error:
            if not required:
                return
            raise IncompleteError(
                f"the {self.kind} index has no {project}, or refuses access: {error}"
            ) from None
        seen = self.seen(project)
        links = filter(None, (Link.parse(_address(file)) for file in files))
        if new := {link.filename: link for link in links if seen.get(link.filename) != link}:
            # Always a new file: the history's branch then merges without conflict.
            file = self._config.pins / "urls" / self.kind / project / f"{timestamp()}.txt"
            write_atomically(file, "".join(f"{link.url}\n" for link in new.values()).encode())
            self._links[project] = seen | new
        self._refreshed.add(project)

    def usable(self, project: str) -> list[Link]:
        """The best wheel of each version for this platform and Python, oldest first."""
        best: dict[str, tuple[tuple[bool, int], Link]] = {}
        for link in self.seen(project).values():
            if ranks := [self._ranks[tag] for tag in link.tags if tag in self._ranks]:
                rank = (link.version.local not in (None, "cpu"), min(ranks))
                if link.version.public not in best or rank < best[link.version.public][0]:
                    best[link.version.public] = rank, link
        return sorted((link for _, link in best.values()), key=lambda link: link.version)

    def suits(self, link: Link) -> bool:
        return not link.tags.isdisjoint(self._ranks)

    @cached_property
    def _ranks(self) -> dict[tags.Tag, int]:
        python = tuple(map(int, self._config.settings.python.split(".")))
        abi = f"cp{python[0]}{python[1]}"
        platforms = self._config.wheel_platforms
        supported = [
            *tags.cpython_tags(python, [abi], platforms),
            *tags.compatible_tags(python, abi, platforms),
        ]
        return {tag: rank for rank, tag in enumerate(supported)}


def _address(file: DistributionPackage) -> str:
    # PyTorch's server refuses a literal plus. A query is dropped, as it may hold a token.
    parts = urlsplit(http.without_credentials(file.url))
    fragment = f"sha256={file.digests['sha256']}" if "sha256" in file.digests else ""
    path = parts.path.replace("+", "%2B")
    return parts._replace(path=path, query="", fragment=fragment).geturl()
