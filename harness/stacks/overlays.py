"""Makes a virtual environment that is another's, but for one package's Python files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.stacks.git import blob_id
from harness.stacks.layouts import PYTHON_SUFFIXES
from harness.stacks.model import Lock, Overlay
from harness.stacks.sources import Snapshot

# Package -> path -> blob, in the environment's root. The probe checks its modules against it.
LISTING = "laid-over.json"
_LaidFiles = dict[str, dict[str, str]]


def overlaid(name: str, carrier: Lock, snapshot: Snapshot) -> Lock:
    package = snapshot.layout.package
    if package not in carrier.versions:
        raise UsageError(f"{carrier.name} has no {package} to lay a commit over")
    marks = ("__init__.py", "exir/") if snapshot.layout.at_root else ("__init__.py",)
    if not any(path.startswith(marks) for path in snapshot.laid):
        raise UsageError(f"{name}: {snapshot.repository.folder} does not hold {package}'s code")
    commit = None if snapshot.is_edited else snapshot.commit
    overlay = Overlay(carrier, package, snapshot.key, commit)
    return msgspec.structs.replace(
        carrier, name=name, lane=None, order=(), notes=(), overlay=overlay
    )


def lay_over(carrier: Path, snapshot: Snapshot, venv: Path, others: Iterable[Path]) -> None:
    """`others` are such environments. Files that they or the carrier have are linked."""
    package, laid = snapshot.layout.package, snapshot.laid
    (packages,) = (found.relative_to(carrier) for found in carrier.glob("lib/*/site-packages"))
    _link_all(carrier / "bin", venv / "bin")
    (venv / "pyvenv.cfg").write_bytes((carrier / "pyvenv.cfg").read_bytes())
    # The wheel's own folder is on no path: executorch is a namespace package, and would merge.
    _link_all(carrier / packages, venv / packages, but=package)
    wheel, target = f"{carrier / packages / package}/", f"{venv / packages / package}/"
    in_wheel = set(_files(wheel))
    carried = [
        path
        for path in in_wheel - laid.keys()
        if not path.endswith(PYTHON_SUFFIXES) or path.startswith(snapshot.kept)
    ]
    for folder in {path.rpartition("/")[0] for path in (*laid, *carried)}:
        Path(target + folder).mkdir(parents=True, exist_ok=True)
    for path in carried:
        os.symlink(wheel + path, target + path)  # noqa: PTH211 (pathlib would double the time)
    missing = dict(laid)
    for other in others:
        theirs = _listing(other).get(package, {})
        same = [path for path, blob in missing.items() if theirs.get(path) == blob]
        for path in _share(f"{other / packages / package}/", target, same):
            del missing[path]
    same = [
        p for p in in_wheel & missing.keys() if blob_id(Path(wheel + p).read_bytes()) == laid[p]
    ]
    for path in _share(wheel, target, same):
        del missing[path]
    contents = snapshot.read(missing.values())
    for path, blob in missing.items():
        # Exclusive: a write through a link would reach the wheel.
        with Path(target + path).open("xb") as file:
            file.write(contents[blob])
    (venv / LISTING).write_bytes(msgspec.json.encode(_listing(carrier) | {package: laid}))


def _link_all(theirs: Path, ours: Path, but: str = "") -> None:
    ours.mkdir(parents=True)
    for entry in theirs.iterdir():
        if entry.name != but and not entry.name.lower().startswith("activate"):
            (ours / entry.name).symlink_to(entry)


def _files(root: str) -> Iterator[str]:
    for folder, _, names in os.walk(root):
        if not folder.endswith("__pycache__"):
            yield from (f"{folder.removesuffix('/')}/{name}".removeprefix(root) for name in names)


def _listing(venv: Path) -> _LaidFiles:
    try:
        return msgspec.json.decode((venv / LISTING).read_bytes(), type=_LaidFiles)
    except FileNotFoundError:
        return {}


def _share(theirs: str, ours: str, paths: list[str]) -> set[str]:
    """Hard-link files and their bytecode. Gives those linked: `theirs` may be evicted meanwhile."""
    linked = set()
    for path in paths:
        with suppress(OSError):
            os.link(theirs + path, ours + path)
            linked.add(path)
    for folder in {path[: path.rfind("/") + 1] for path in linked}:
        with suppress(OSError):
            for compiled in Path(f"{theirs}{folder}__pycache__").iterdir():
                if f"{folder}{compiled.name.partition('.')[0]}.py" in linked:
                    Path(f"{ours}{folder}__pycache__").mkdir(exist_ok=True)
                    os.link(compiled, f"{ours}{folder}__pycache__/{compiled.name}")
    return linked
