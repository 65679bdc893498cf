"""How stacks relate: which follow one another, which one a name means, and how two differ."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.errors import UsageError
from harness.records import Lane, Stack
from harness.text import listed

REPOSITORIES = {
    "torch": "pytorch/pytorch",
    "executorch": "pytorch/executorch",
    "torchao": "pytorch/ao",
    "torchvision": "pytorch/vision",
    "torch-xla": "pytorch/xla",
    "coremltools": "apple/coremltools",
}
_RANKS = {lane: rank for rank, lane in enumerate([*Lane, None])}
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_NIGHTS = re.compile(r"([\w-]+):(\d{4}-\d\d-\d\d)\.\.(?:\1:)?(\d{4}-\d\d-\d\d)")
_NAMES_SUGGESTED = 8


def lane_rank(stack: Stack) -> int:
    return _RANKS[stack.lane]


def public_version(text: str | None) -> Version | None:
    """Without a build's suffix, such as `+cpu`."""
    try:
        return Version((text or "").partition("+")[0])
    except InvalidVersion:
        return None


def predecessors(stack: Stack, stacks: Sequence[Stack]) -> list[Stack]:
    """Those of `stacks` (in lane order) that come before `stack`, newest first."""
    if stack.lane is None:
        return []
    peers = [other for other in stacks if other.platform == stack.platform]
    earlier = []
    for other in peers:
        if other.key == stack.key:
            break
        if other.lane == stack.lane and other.order <= stack.order:
            earlier.append(other)
    if stack.lane == Lane.CANARY:
        base = public_version((earlier or [stack])[0].versions.get("executorch"))
        earlier[:0] = [
            other
            for other in peers
            if other.lane == Lane.RELEASE
            and other.key != stack.key
            and public_version(other.versions.get("executorch")) == base
        ][-1:]
    return earlier[::-1]


def find_stacks(spec: str, stacks: Sequence[Stack]) -> list[Stack]:
    """Those of `stacks` (in lane order) that `spec` means: one per name and platform."""
    found = (
        [stack for stack in stacks if spec in (stack.name, stack.key)]
        or list({stack.platform: stack for stack in stacks if stack.lane == spec}.values())
        or _releases(spec if "," in spec else spec.removeprefix("executorch=="), stacks)
        or _nights(spec, stacks)
        or _with_versions(spec, stacks)
    )
    if not found:
        names = list(dict.fromkeys(stack.name for stack in reversed(stacks)))
        shown = listed(names, _NAMES_SUGGESTED) or "none"
        raise UsageError(f"the history has no stack {spec!r}; it has {shown}")
    return list({(stack.name, stack.platform): stack for stack in found}.values())


def _releases(spec: str, stacks: Sequence[Stack]) -> list[Stack]:
    first, dots, last = spec.partition("..")
    low, high = public_version(first), public_version(last if dots else first)
    return [
        stack
        for stack in stacks
        if stack.lane == Lane.RELEASE
        and (version := public_version(stack.versions.get("executorch")))
        and low
        and high
        and low <= version <= high
    ]


def _nights(spec: str, stacks: Sequence[Stack]) -> list[Stack]:
    if not (found := _NIGHTS.fullmatch(spec)):
        return []
    lane, first, last = found.groups()
    return [s for s in stacks if s.lane == lane and first <= s.name.partition(":")[2] <= last]


def _with_versions(spec: str, stacks: Sequence[Stack]) -> list[Stack]:
    pins = [part.partition("==") for part in spec.split(",")]
    wanted = {canonicalize_name(name.strip()): public_version(text) for name, _, text in pins}
    return [
        stack
        for stack in stacks
        if all(v and public_version(stack.versions.get(name)) == v for name, v in wanted.items())
    ]


def changed_packages(before: Stack, after: Stack) -> dict[str, tuple[str | None, str | None]]:
    """Package -> both versions, None where it is absent. The projects under test come first."""
    old, new = ({**stack.versions, "python": stack.python} for stack in (before, after))
    names = dict.fromkeys([*REPOSITORIES, *sorted(old | new)])
    return {n: (old.get(n), new.get(n)) for n in names if old.get(n) != new.get(n)}


def compare_links(before: Stack, after: Stack) -> dict[str, str]:
    """Package -> the GitHub page with its commits between the two stacks."""
    links = {}
    for package, repository in REPOSITORIES.items():
        old, new = _git_reference(before, package), _git_reference(after, package)
        if old and new and old != new:
            links[package] = f"https://github.com/{repository}/compare/{old}...{new}"
    return links


def _git_reference(stack: Stack, package: str) -> str | None:
    commit = stack.main_commits.get(package) or stack.git_hashes.get(package, "")
    version = public_version(stack.versions.get(package))
    if version and not version.is_prerelease and stack.lane:
        return f"{'' if package == 'coremltools' else 'v'}{version}"
    return commit if _COMMIT.fullmatch(commit) else None
