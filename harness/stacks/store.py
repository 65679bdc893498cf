"""The cache's installed folders: leases, real disk use, and least-recently-used eviction."""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.errors import IncompleteError
from harness.files import write_atomically
from harness.records import Record
from harness.stacks.files import locked
from harness.stacks.model import Package
from harness.stacks.settings import StackConfig
from harness.stacks.uv import Uv

_log = logging.getLogger(__name__)
GB = 10**9
# Eviction keeps this much of the disk free, and an install that would leave less than the
# second is refused.
_COMFORTABLE, _LEAST_FREE = 3 * GB, GB // 2
# Installed bytes for each byte downloaded: about 1.8 for CUDA builds, more for the rest.
_EXPANSION = 2.2
# Clones of sources and wheels of cases' local packages hold no lease, so they go only by age.
_UNLEASED_SECONDS = 7 * 24 * 3600


class Manifest(Record, frozen=True):
    name: str
    packages: tuple[Package, ...]


@dataclass(frozen=True)
class CacheEntry:
    """A stack's environment or a layer. The manifest is written first, `installed` last."""

    folder: Path

    @property
    def installed(self) -> Path:
        return self.folder / "installed"

    @property
    def manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    def manifest(self) -> Manifest:
        try:
            return msgspec.json.decode(self.manifest_file.read_bytes(), type=Manifest)
        except (FileNotFoundError, msgspec.DecodeError):
            return Manifest("(unfinished)", ())

    def last_used(self) -> float:
        try:
            return self.installed.stat().st_mtime
        except FileNotFoundError:
            return 0

    def size(self) -> int | None:
        """Bytes when it was installed, shared files included."""
        try:
            return int((self.folder / "size").read_text(encoding="ascii"))
        except (FileNotFoundError, ValueError):
            return None

    def delete(self) -> None:
        # The marker goes first, so that a kill leaves nothing that looks whole.
        self.installed.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)


class Store:
    """Keeps the cache's entries within the disk budget."""

    def __init__(self, config: StackConfig, uv: Uv) -> None:
        self._config = config
        self._uv = uv
        self.root = config.project.cache

    def entry(self, key: str) -> CacheEntry:
        return CacheEntry(self.root / "envs" / key)

    def entries(self) -> list[CacheEntry]:
        """Least recently used first."""
        folders = filter(Path.is_dir, (self.root / "envs").glob("*"))
        return sorted(map(CacheEntry, folders), key=CacheEntry.last_used)

    def guard(self, purpose: str, entry: CacheEntry) -> Path:
        return self.root / "guards" / f"{purpose}-{entry.folder.name}"

    @contextmanager
    def lease(self, entry: CacheEntry) -> Iterator[int]:
        with locked(self.guard("use", entry), shared=True) as descriptor:
            try:
                yield descriptor
            finally:
                # The file system's own clock is too coarse to order two quick uses.
                with suppress(OSError):
                    os.utime(entry.installed, ns=(time.time_ns(),) * 2)

    def in_use(self, entry: CacheEntry) -> bool:
        try:
            with locked(self.guard("use", entry), wait=False):
                return False
        except BlockingIOError:
            return True

    @property
    def budget(self) -> int:
        if chosen := self._config.settings.budget_gb:
            return int(chosen * GB)
        return min(max(self._disk()[0] // 4, 10 * GB), 60 * GB)

    def free(self) -> int:
        return self._disk()[1]

    def _disk(self) -> tuple[int, int]:
        self.root.mkdir(parents=True, exist_ok=True)
        disk = shutil.disk_usage(self.root)
        return disk.total, disk.free

    def usage(self) -> int:
        return disk_bytes(self.root)

    def admit(self, entry: CacheEntry, manifest: Manifest) -> None:
        """Evict until there is room for `entry`, and start it afresh."""
        with locked(self.root / "guards" / "space"):
            entry.delete()
            for other in self.entries():
                if not other.installed.exists():
                    self._evict(other)
            held = {p.identity for other in self.entries() for p in other.manifest().packages}
            new = [package for package in manifest.packages if package.identity not in held]
            needed = int(sum(package.size for package in new) * _EXPANSION)
            # Written before evicting, so that the downloads it shares with the evicted are kept.
            write_atomically(entry.manifest_file, msgspec.json.encode(manifest))
            if self._ceiling() + needed > self.budget or self.free() < needed + _COMFORTABLE:
                self._shrink(self.budget - needed, needed + _COMFORTABLE)
            if self.free() < needed + _LEAST_FREE:
                raise IncompleteError(
                    f"not enough disk space for {manifest.name}: it needs about "
                    f"{(needed + _LEAST_FREE) / GB:.1f} GB, and {self.root} has "
                    f"{self.free() / GB:.1f} GB free. HARNESS_CACHE moves the cache, and "
                    "cpu-wheels = true takes much smaller builds"
                )

    def account(self, entry: CacheEntry) -> None:
        """Count a finished install, and evict if it came out larger than expected."""
        with locked(self.root / "guards" / "space"):
            wheels = sum(p.size for p in entry.manifest().packages if p.wheel)
            size = disk_bytes(entry.folder)
            write_atomically(entry.folder / "size", str(size).encode())
            # Counted twice: where uv cannot link, its cache holds a second copy.
            ceiling = self._ceiling() + 2 * size + wheels
            self._set_ceiling(ceiling)
            if ceiling > self.budget:
                self._shrink(self.budget, 0)

    def remove(self, entries: Sequence[CacheEntry]) -> list[str]:
        """Evict those that are not in use, and return their names."""
        with locked(self.root / "guards" / "space"):
            evicted = list(filter(None, map(self._evict, entries)))
            self._sweep()
            return evicted

    def prune(self, limit: int) -> list[str]:
        """Evict what is unfinished, then down to `limit` bytes. Returns the names."""
        evicted = self.remove([entry for entry in self.entries() if not entry.installed.exists()])
        with locked(self.root / "guards" / "space"):
            return evicted + self._shrink(limit, 0)

    def _shrink(self, limit: int, free: int) -> list[str]:
        def fits() -> bool:
            self._set_ceiling(usage := self.usage())
            return usage <= limit and self.free() >= free

        evicted: list[str] = []
        if fits():
            return evicted
        self._sweep()
        for entry in self.entries():
            if self.in_use(entry):
                continue
            if fits():
                break
            evicted += filter(None, [self._evict(entry)])
            self._sweep()
        return evicted

    def _evict(self, entry: CacheEntry) -> str | None:
        try:
            with locked(self.guard("use", entry), wait=False):
                name = entry.manifest().name
                entry.delete()
        except BlockingIOError:
            return None
        _log.info("evicted %s", name)
        return name

    def _sweep(self) -> None:
        """Drop the downloads that no entry uses: until then, deleting hard links frees nothing."""
        packages = [package for entry in self.entries() for package in entry.manifest().packages]
        wheels = {package.wheel.contents for package in packages if package.wheel}
        for folder in (self.root / "wheels").glob("*"):
            if folder.name not in wheels:
                shutil.rmtree(folder)
        for folder in (*self.root.glob("layers/built/*"), *self.root.glob("sources/*")):
            if time.time() - folder.stat().st_mtime > _UNLEASED_SECONDS:
                shutil.rmtree(folder)
        if not (self._uv.owns_cache and self._uv.cache.is_dir()):
            return
        # `uv cache clean` takes every version of a package, so unlink the unused versions'
        # pointers here and let uv collect what they pointed to. That layout is private to uv,
        # which is why pyproject.toml bounds its version.
        used = {(package.name, package.version) for package in packages}
        for depth in ("*/*/*", "*/*/*/*"):
            for link in filter(Path.is_symlink, list(self._uv.cache.glob(f"wheels-v*/{depth}"))):
                if (link.parent.name, link.name.partition("-")[0]) not in used:
                    for suffix in (".http", ".rev", ""):
                        link.with_name(link.name + suffix).unlink(missing_ok=True)
        self._uv.run("cache", "prune", doing="prune uv's cache", cwd=self.root)

    def _ceiling(self) -> int:
        """An upper bound on the usage, since measuring it takes seconds."""
        try:
            return int((self.root / "usage").read_text(encoding="ascii"))
        except (FileNotFoundError, ValueError):
            self._set_ceiling(usage := self.usage())
            return usage

    def _set_ceiling(self, usage: int) -> None:
        # On a full disk the old bound stays, and eviction must still go ahead.
        with suppress(OSError):
            write_atomically(self.root / "usage", str(usage).encode())


def disk_bytes(folder: Path) -> int:
    """Blocks in use, counting a file once however many hard links it has."""
    total, seen, pending = 0, set(), [str(folder)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as items:
            for item in items:
                if item.inode() not in seen:
                    seen.add(item.inode())
                    with suppress(FileNotFoundError):
                        total += item.stat(follow_symlinks=False).st_blocks * 512
                    if item.is_dir(follow_symlinks=False):
                        pending.append(item.path)
    return total
