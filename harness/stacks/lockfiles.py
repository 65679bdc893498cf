"""Where locks are kept: committed, with the history, or in the cache."""

from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from harness.digests import digest
from harness.errors import UsageError
from harness.files import write_atomically
from harness.project import BUILTIN
from harness.redaction import redact
from harness.stacks.files import read_json, timestamp
from harness.stacks.model import LOCK_FORMAT, Lock
from harness.stacks.settings import StackConfig


class Lockfiles:
    """`cpu` tells a name's lock on PyTorch's CPU builds from its lock on the package index's."""

    def __init__(self, config: StackConfig) -> None:
        self._config = config

    def committed(self, name: str) -> Lock | None:
        if "@" in name:
            return None
        files = [self._committed(root, name) for root in (self._config.project.root, BUILTIN)]
        return self._first(files, name)

    def commit(self, lock: Lock) -> None:
        _write(self._committed(self._config.project.root, lock.name), lock)

    def pinned(self, name: str, cpu: bool) -> Lock | None:
        """The newest lock of that name that is kept with the history."""
        if "@" in name:
            return None
        files = (self._pins(cpu) / _slug(name)).glob("*.json")
        return self._first(sorted(files, reverse=True), name)

    def pin(self, lock: Lock, cpu: bool) -> None:
        # Always a new file: the history's branch then merges without conflict.
        earlier = self.pinned(lock.name, cpu)
        if earlier is None or earlier.key != lock.key:
            _write(self._pins(cpu) / _slug(lock.name) / f"{timestamp()}.json", lock)

    def pinned_names(self, cpu: bool) -> list[str]:
        return sorted({unquote(file.parent.name) for file in self._pins(cpu).glob("*/*.json")})

    def cached(self, name: str, inputs: object) -> Lock | None:
        return self._first([self._cached(name, inputs)], name)

    def cache(self, lock: Lock, inputs: object) -> None:
        _write(self._cached(lock.name, inputs), lock)

    def _committed(self, root: Path, name: str) -> Path:
        return root / "locks" / self._config.target / f"{_slug(name)}.json"

    def _pins(self, cpu: bool) -> Path:
        return self._config.pins / "locks" / f"{self._config.target}{'-cpu' if cpu else ''}"

    def _cached(self, name: str, inputs: object) -> Path:
        key = digest(name, inputs, self._config.target, redact(self._config.index))
        return self._config.project.cache / "locks" / f"{key}.json"

    def _first(self, files: list[Path], name: str) -> Lock | None:
        for file in filter(Path.is_file, files):
            lock = read_json(file, Lock, LOCK_FORMAT)
            found = f"{lock.name} on {lock.platform}-py{lock.python}"
            if found != f"{name} on {self._config.target}":
                raise UsageError(f"{file} is misplaced: it locks {found}")
            return lock
        return None


def _slug(name: str) -> str:
    return quote(name, safe="=,+")


def _write(file: Path, lock: Lock) -> None:
    """One package a line, so that a diff shows which changed."""
    header = msgspec.json.encode(msgspec.structs.replace(lock, packages=()))
    packages = b",\n".join(map(msgspec.json.encode, lock.packages))
    write_atomically(file, header.removesuffix(b"]}") + b"\n" + packages + b"\n]}\n")
