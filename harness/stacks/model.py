"""Pins, locks and layers, and the ways in which a stack can be unusable."""

from collections.abc import Collection, Iterable
from datetime import date

from harness.digests import digest
from harness.errors import IncompleteError, UsageError
from harness.records import Failure, Lane, Record, Stack
from harness.stacks import names

LOCK_FORMAT = 1
PYTORCH_INDEXES = ("nightly", "test", "cpu")


class Unresolvable(UsageError):
    """There is no such build, or the requirements have no solution."""


class BrokenStack(IncompleteError):
    """The stack installs, but torch or executorch cannot be imported."""

    def __init__(self, stack: Stack, failure: Failure) -> None:
        super().__init__(stack, failure)
        self.stack = stack
        self.failure = failure

    def __str__(self) -> str:
        return f"{self.stack.name} cannot be imported: {self.failure.kind}: {self.failure.message}"


class Pin(Record, frozen=True):
    """A stack by name, on any platform."""

    name: str
    lane: Lane | None = None
    # An environment of the user's; the name is then its interpreter.
    external: bool = False

    @property
    def at_commit(self) -> names.AtCommit | None:
        return None if self.external else names.at_commit(self.name)


def is_path(source: str) -> bool:
    """Whether a wheel's source is a file on this machine."""
    return source not in PYTORCH_INDEXES and "://" not in source


class Wheel(Record, frozen=True, kw_only=True):
    """A build that the package index does not serve."""

    filename: str
    # One of PYTORCH_INDEXES, a URL or a path.
    source: str
    size: int
    # Digests of all its files, and of its Python files apart from version stamps.
    contents: str
    python_files: str
    git_hash: str = ""


class Package(Record, frozen=True, kw_only=True):
    name: str
    version: str
    # SHA-256 of each file of this version that suits the platform.
    hashes: tuple[str, ...] = ()
    # Bytes to download.
    size: int = 0
    needs: tuple[str, ...] = ()
    wheel: Wheel | None = None
    # For a requirement that was given as `name @ URL`.
    url: str = ""

    @property
    def is_local(self) -> bool:
        return self.wheel is not None and is_path(self.wheel.source)

    @property
    def identity(self) -> tuple[object, ...]:
        """What decides the installed files."""
        return self.name, self.version, self.hashes, self.wheel and self.wheel.contents, self.url


def identities(packages: Iterable[Package]) -> list[tuple[object, ...]]:
    return [package.identity for package in sorted(packages, key=lambda package: package.name)]


def with_dependencies(wanted: Iterable[str], packages: Collection[Package]) -> list[Package]:
    """Those of `packages` that are wanted, and all that they need."""
    reached = set(wanted)
    while more := {n for p in packages if p.name in reached for n in p.needs} - reached:
        reached |= more
    return [package for package in packages if package.name in reached]


class Overlay(Record, frozen=True):
    """One package's Python files from a git revision, over the carrier's native files."""

    carrier: "Lock"
    package: str
    # Digest of the files that are laid over.
    files: str
    # None for a working tree with edits.
    commit: str | None


class Lock(Record, frozen=True, kw_only=True):
    """A pin's full resolution for one platform and Python."""

    format: int
    name: str
    lane: Lane | None = None
    order: tuple[int, ...] = ()
    day: date
    platform: str
    python: str
    # Each choice of a version that the name does not imply.
    notes: tuple[str, ...] = ()
    packages: tuple[Package, ...]
    # Such a lock is made anew by each command, and never stored.
    overlay: Overlay | None = None

    @property
    def environment_key(self) -> str:
        """Names that come to the same packages share one environment."""
        if self.overlay:
            return digest(self.overlay.carrier.environment_key, self.overlay.files)
        return digest(self.platform, self.python, identities(self.packages))

    @property
    def key(self) -> str:
        # With the name, so that a mix that equals a release never takes its place in a history.
        return digest(self.name, self.environment_key)

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}


class LayerTerms(Record, frozen=True):
    """How requirements are resolved on top of a stack."""

    # Whether versions of the stack's day that move its packages beat later ones that move none.
    day_first: bool = False
    # Packages that keep the stack's version, whatever the requirements pin.
    keeps: tuple[str, ...] = ()


FOR_CASES = LayerTerms()


class Layer(Record, frozen=True):
    """What a case's requirements add to a stack."""

    packages: tuple[Package, ...] = ()
    # Those of them that hide another version in the stack, and so must come before any import.
    replaces: tuple[str, ...] = ()

    def extends(self, other: "Layer") -> bool:
        """Whether a process that has imported from `other` can still take this one."""
        has_all = set(identities(other.packages)) <= set(identities(self.packages))
        return has_all and self.replaces == other.replaces

    @property
    def key(self) -> str:
        return digest(identities(self.packages))

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}
