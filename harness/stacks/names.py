"""The grammar of stack names. Pure: it knows nothing of what exists."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.errors import UsageError
from harness.records import Lane
from harness.redaction import redact

NIGHTLY_LANES = (Lane.NIGHTLY, Lane.NIGHTLY_EXECUTORCH)
_FORMS = (
    "1.6.0, 1.0.0..1.6.0, release, canary, nightly, nightly:2026-08-20, "
    "nightly-executorch:2026-08-20, rc:1.7.0, executorch==1.6.0,torch==2.16.0, "
    "executorch@dist/x.whl,torch==2.15.0 or 1.6.0:with:executorch:at:main"
)
_NUMBER = r"v?\d+(?:\.\d+)*(?:\.post\d+)?"
WORKTREE = "worktree"
_AT_COMMIT = re.compile(r"(.+):with:([\w.-]+):at:([^:\s]+)")
_MIX = re.compile(r"(.+):with:([\w.,-]+):from:(.+)")


@dataclass(frozen=True)
class Release:
    version: Version


@dataclass(frozen=True)
class Newest:
    lane: Lane


@dataclass(frozen=True)
class Nightly:
    lane: Lane
    day: date

    def __str__(self) -> str:
        return f"{self.lane}:{self.day}"


@dataclass(frozen=True)
class ReleaseCandidate:
    # None for the newest.
    version: Version | None


@dataclass(frozen=True)
class Builds:
    """Package -> a version, or a wheel's path or URL."""

    builds: dict[str, Version | str]

    def __str__(self) -> str:
        names = sorted(self.builds, key=lambda name: (name != "executorch", name != "torch", name))
        return ",".join(
            f"{name}{'@' if isinstance(self.builds[name], str) else '=='}{self.builds[name]}"
            for name in names
        )


@dataclass(frozen=True)
class Mix:
    base: str
    packages: tuple[str, ...]
    donor: str

    def __str__(self) -> str:
        return f"{self.base}:with:{','.join(self.packages)}:from:{self.donor}"


@dataclass(frozen=True)
class AtCommit:
    """A stack, the carrier, with one package's Python files from a git revision."""

    base: str
    package: str
    revision: str

    def __str__(self) -> str:
        return f"{self.base}:with:{self.package}:at:{self.revision}"


@dataclass(frozen=True)
class Range:
    first: str
    last: str


Spec = Release | Newest | Nightly | ReleaseCandidate | Builds | Mix | AtCommit | Range


def parse(text: str) -> Spec:
    text = text.strip()
    if at := at_commit(text):
        return at
    if mix := _MIX.fullmatch(text):
        return Mix(mix[1], package_names(mix[2].split(",")), mix[3])
    if ".." in text and "@" not in text:
        return _range(text)
    if "==" in text or "@" in text:
        return _builds(text)
    if re.fullmatch(_NUMBER, text):
        return Release(Version(text))
    if candidate := re.fullmatch(rf"rc(?::({_NUMBER}))?", text):
        return ReleaseCandidate(Version(candidate[1]) if candidate[1] else None)
    if text in list(Lane):
        return Newest(Lane(text))
    lane, colon, day = text.partition(":")
    if lane in NIGHTLY_LANES:
        try:
            return Nightly(Lane(lane), date.fromisoformat(day))
        except ValueError:
            raise UsageError(f"{day!r} is not a date; write {lane}:YYYY-MM-DD") from None
    hint = suggestion(text, [f"{known}{colon}{day}" for known in (*Lane, "rc")])
    raise UsageError(f"{text!r} is not a stack.{hint} A stack looks like {_FORMS}")


def position(spec: Spec) -> tuple[Version | str | date, ...]:
    """The lane that a stack of this form can be in, and its place there."""
    match spec:
        case Release(version):
            return Lane.RELEASE, version
        case Nightly(lane, day):
            return lane, day
        case Builds({"executorch": Version() as executorch, "torch": Version() as torch}):
            return Lane.CANARY, executorch, torch
    return ()


def order(spec: Spec) -> tuple[int, ...]:
    """Its `position`, as the numbers that a stored stack has."""
    numbers: list[int] = []
    for part in position(spec):
        if isinstance(part, Version):
            numbers += part.major, part.minor, part.micro, part.post or 0
        elif isinstance(part, date):
            numbers += part.year, part.month, part.day
    return tuple(numbers)


def at_commit(name: str) -> AtCommit | None:
    found = _AT_COMMIT.fullmatch(name)
    return AtCommit(found[1], canonicalize_name(found[2]), found[3]) if found else None


def is_mix(name: str) -> bool:
    """Whether it is put together from other stacks or commits, and so was never published."""
    return bool(_MIX.fullmatch(name) or _AT_COMMIT.fullmatch(name))


def package_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({canonicalize_name(name) for name in names if name}))


def suggestion(typed: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed, list(known), n=1, cutoff=0.7)
    return f" Did you mean {close[0]}?" if close else ""


def _range(text: str) -> Range:
    first, _, last = (part.strip() for part in text.partition(".."))
    if not first or not last or ".." in last:
        raise UsageError(f"{text!r} is not a range; give both ends, as in 1.0.0..1.6.0")
    lane, colon, _ = first.partition(":")
    return Range(first, f"{lane}:{last}" if colon and last[0].isdigit() else last)


def _builds(text: str) -> Release | Builds:
    builds: dict[str, Version | str] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        parts = re.fullmatch(r"([A-Za-z0-9][\w.-]*)\s*(==|@)\s*(.+)", item)
        if not parts:
            raise UsageError(f"{item!r} should be PACKAGE==VERSION or PACKAGE@WHEEL")
        name = canonicalize_name(parts[1])
        if name in builds:
            raise UsageError(f"{name} is named twice in {text!r}")
        builds[name] = _version(parts[3]) if parts[2] == "==" else _location(parts[3])
    if "executorch" not in builds:
        hint = " Check the spelling." if suggestion("executorch", builds) else ""
        raise UsageError(f"{text!r} names no executorch, as executorch==1.6.0 would.{hint}")
    only = builds["executorch"]
    if len(builds) == 1 and isinstance(only, Version) and not only.is_prerelease:
        return Release(only)
    return Builds(builds)


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not an exact version") from None


def _location(text: str) -> str:
    if "://" in text and (redact(text) != text or "?" in text):
        raise UsageError(
            "a stack's name is published, so a wheel's URL may hold no credentials or query: "
            "put them in ~/.netrc, or download the wheel"
        )
    if not text.endswith(".whl"):
        raise UsageError(f"{text} is not a wheel; for a source build, use --python")
    return text
