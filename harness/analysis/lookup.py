"""Which stored stacks a name means."""

import re
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from harness.analysis.lanes import public_version
from harness.errors import UsageError
from harness.records import Lane, Stack
from harness.text import listed

_NIGHTS = re.compile(r"([\w-]+):(\d{4}-\d\d-\d\d)\.\.(?:\1:)?(\d{4}-\d\d-\d\d)")
_NAMES_SUGGESTED = 8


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
