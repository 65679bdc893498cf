"""One lock with some of another's builds. No resolver, which could move a third package."""

import re
from collections.abc import Iterable

from harness.errors import UsageError
from harness.stacks.model import LOCK_FORMAT, Lock, with_dependencies
from harness.stacks.names import suggestion

# Built against one torch, or loaded by it: alone, a swap of these only breaks the import.
_PART_OF_TORCH = re.compile(r"torch(vision|audio)?|(pytorch-)?triton|(nvidia|cuda)-.*")


def _unit(name: str) -> str:
    return "torch" if _PART_OF_TORCH.fullmatch(name) else name


def differing(one: Lock, other: Lock) -> list[str]:
    """The packages to swap to get from one to the other. What is part of torch counts as torch."""
    ours, theirs = ({p.name: p.identity for p in lock.packages} for lock in (one, other))
    names = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
    # Other packages bring CUDA libraries too, and then torch itself is not a suspect.
    if "torch" not in names:
        return sorted(names)
    return sorted(set(map(_unit, names)))


def mixed(name: str, base: Lock, donor: Lock, swapped: Iterable[str]) -> Lock:
    """`base` with the donor's builds of `swapped`, and whatever they need that it lacks."""
    if base.overlay or donor.overlay:
        raise UsageError(f"{name}: mix first, and put :with:PACKAGE:at:REV last")
    ours, theirs = ({p.name: p for p in lock.packages} for lock in (base, donor))
    everything, swapped = ours | theirs, set(swapped)
    for unknown in sorted(swapped - everything.keys()):
        hint = suggestion(unknown, everything)
        raise UsageError(f"neither {base.name} nor {donor.name} has {unknown}.{hint}")
    moved = {package for package in everything if {package, _unit(package)} & swapped}
    packages = {key: package for key, package in ours.items() if key not in moved}
    packages |= {key: package for key, package in theirs.items() if key in moved}
    whole = with_dependencies(packages, (everything | packages).values())
    return Lock(
        format=LOCK_FORMAT,
        name=name,
        day=max(base.day, donor.day),
        platform=base.platform,
        python=base.python,
        packages=tuple(sorted(whole, key=lambda package: package.name)),
    )
