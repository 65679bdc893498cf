"""Old `.pte` files on new runtimes: how their cells are named, and what ExecuTorch promises."""

import re
from collections.abc import Iterable

from packaging.version import Version

# A case with this tag has its programs kept, and run on later stacks.
KEEP = "old-files"
# On an outcome of such a run whose runtime is too new for the promise. It never fails a run.
OUTSIDE_PROMISE = "outside-promise"

_FLOW = re.compile(r"(.+)-from-(\d+\.\d+\.\d+)")


def flow_name(flow: str, producer: str) -> str:
    return f"{flow}-from-{producer}"


def parse_flow(name: str) -> tuple[str, str] | None:
    """The flow and the release that made the file, if `name` is that of an old file's run."""
    match = _FLOW.fullmatch(name)
    return (match[1], match[2]) if match else None


def is_promised(producer: str, runtime: str, releases: Iterable[str]) -> bool:
    """A file runs on the next release that is not a patch, and on that release's patches."""
    made, run = _series(producer), _series(runtime)
    skips_minor = run[0] == made[0] and run[1] > made[1] + 1
    return not skips_minor and not any(made < _series(release) < run for release in releases)


def _series(version: str) -> tuple[int, int]:
    parsed = Version(version)
    return parsed.major, parsed.minor
