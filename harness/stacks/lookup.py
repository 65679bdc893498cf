"""Which stored stacks a name means."""

from collections.abc import Sequence

from harness.analysis.lanes import public_version
from harness.errors import UsageError
from harness.records import Stack
from harness.stacks import names
from harness.text import listed

_NAMES_SUGGESTED = 8


def find_stacks(text: str, stacks: Sequence[Stack]) -> list[Stack]:
    """Those of `stacks` (in lane order) that `text` means: one per name and platform."""
    try:
        found = [s for s in stacks if text in (s.name, s.key)] or _matching(text, stacks)
        hint = ""
    except UsageError as error:
        found, hint = [], f". {error}"
    if not found:
        stored = list(dict.fromkeys(stack.name for stack in reversed(stacks)))
        shown = listed(stored, _NAMES_SUGGESTED) or "none"
        raise UsageError(f"the history has no stack {text!r}; it has {shown}{hint}")
    return list({(stack.name, stack.platform): stack for stack in found}.values())


def _matching(text: str, stacks: Sequence[Stack]) -> list[Stack]:
    # An environment given with --python is named by its path.
    specs = [(names.parse(s.name), s) for s in stacks if not s.name.startswith("/")]
    match wanted := names.parse(text):
        case names.Newest(lane):
            return list({s.platform: s for s in stacks if s.lane == lane}.values())
        case names.ReleaseCandidate(None):
            versions = [spec.version for spec, _ in specs if isinstance(spec, type(wanted))]
            wanted = names.ReleaseCandidate(max(filter(None, versions), default=None))
        case names.Mix(base, packages, donor):
            wanted = names.Mix(_spelled(base, stacks), packages, _spelled(donor, stacks))
        case names.AtCommit(base, package, revision):
            wanted = names.AtCommit(_spelled(base, stacks), package, revision)
        case names.Range(first, last):
            low, high = (names.position(names.parse(_spelled(e, stacks))) for e in (first, last))
            in_lane = [(spec, s) for spec, s in specs if (s.lane,) == low[:1] == high[:1]]
            return [stack for spec, stack in in_lane if low <= names.position(spec) <= high]
        case names.Builds(builds):
            versions = [public_version(str(build)) for build in builds.values()]
            return [stack for spec, stack in specs if spec == wanted] or [
                stack
                for stack in stacks
                if all(versions)
                and not names.is_mix(stack.name)
                and versions == [public_version(stack.versions.get(name)) for name in builds]
            ]
    return [stack for spec, stack in specs if spec == wanted]


def _spelled(text: str, stacks: Sequence[Stack]) -> str:
    """A part of a name as the history spells it. The part need not be stored itself."""
    found = _matching(text, stacks)
    return found[-1].name if found else text
