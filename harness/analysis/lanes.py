"""How stacks relate: which follow one another, and how two differ."""

import re
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from harness.packages import REPOSITORIES
from harness.records import Lane, Stack

_RANKS = {lane: rank for rank, lane in enumerate([*Lane, None])}
_COMMIT = re.compile(r"[0-9a-f]{7,40}")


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
