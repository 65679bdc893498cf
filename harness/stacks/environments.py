"""Installs locks and layers into the store."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from harness.digests import digest
from harness.errors import IncompleteError
from harness.files import write_atomically
from harness.records import Failure, Stack
from harness.stacks import checks, names, overlays
from harness.stacks.files import locked
from harness.stacks.model import BrokenStack, Layer, Lock, Package
from harness.stacks.provenance import describe, describe_overlay
from harness.stacks.settings import StackConfig
from harness.stacks.sources import Sources
from harness.stacks.store import CacheEntry, Manifest, Store
from harness.stacks.uv import Uv

_log = logging.getLogger(__name__)
# A stack at a commit shares files and bytecode with this many of the most recently used entries.
_NEIGHBOURS = 6


@dataclass(frozen=True)
class Environment:
    """A stack that imports. It and its layers stay on disk until the `use` block ends."""

    stack: Stack
    python: Path
    # Returns a folder for `sys.path`.
    install: Callable[[Layer], Path]
    # Its virtual environment, and those of its carriers.
    venvs: tuple[Path, ...]


class Installer:
    """Builds a lock's environment in the store, and checks that it imports."""

    def __init__(self, config: StackConfig, uv: Uv, store: Store, sources: Sources) -> None:
        self._config = config
        self._uv = uv
        self._store = store
        self._sources = sources
        # Not kept on disk: the cause may be a system library that is installed tomorrow.
        self._broken: dict[CacheEntry, Failure] = {}

    def is_built(self, lock: Lock) -> bool:
        entry = self._store.entry(lock.environment_key)
        carried = lock.overlay is None or self.is_built(lock.overlay.carrier)
        return carried and entry.installed.exists() and _python(entry).exists()

    def identify(self, lock: Lock) -> Stack:
        if lock.overlay:
            return describe_overlay(lock, lock.overlay, self.identify(lock.overlay.carrier))
        hashes: dict[str, str] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            marker = self._store.entry(lock.environment_key).installed
            hashes = msgspec.json.decode(marker.read_bytes(), type=dict[str, str])
        return describe(self._config, lock, hashes)

    @contextmanager
    def use(self, lock: Lock, imports_work: checks.ImportsWork | None) -> Iterator[Environment]:
        with self._installed(lock) as entry:
            with locked(self._store.guard("build", entry)):
                failure = self._check(entry, imports_work)
            stack = self.identify(lock)
            if failure:
                raise BrokenStack(stack, failure)
            with self.environment(stack, _python(entry), lock) as environment:
                yield environment

    @contextmanager
    def _installed(self, lock: Lock) -> Iterator[CacheEntry]:
        entry = self._store.entry(lock.environment_key)
        with ExitStack() as held:
            carrier = lock.overlay and held.enter_context(self._installed(lock.overlay.carrier))
            lease = held.enter_context(self._store.lease(entry))
            with locked(self._store.guard("build", entry)) as build:
                if carrier and not self.is_built(lock):
                    self._lay_over(entry, lock, carrier)
                elif not self.is_built(lock):
                    self._install_stack(entry, lock, holding=(lease, build))
            yield entry

    @contextmanager
    def environment(
        self, stack: Stack, python: Path, lock: Lock | None = None
    ) -> Iterator[Environment]:
        venvs = [python.parent.parent]
        while lock and lock.overlay:
            lock = lock.overlay.carrier
            venvs.append(self._store.entry(lock.environment_key).folder / "venv")
        with ExitStack() as leases:

            def install(layer: Layer) -> Path:
                entry = self._store.entry(digest(layer.key, stack.platform, stack.python))
                lease = leases.enter_context(self._store.lease(entry))
                with locked(self._store.guard("build", entry)) as build:
                    if not entry.installed.exists():
                        self._install_layer(entry, layer, python, holding=(lease, build))
                return entry.folder / "site-packages"

            yield Environment(stack, python, install, tuple(venvs))

    def _install_stack(self, entry: CacheEntry, lock: Lock, holding: Sequence[int]) -> None:
        _log.info("installing %s", lock.name)
        doing = f"install {lock.name}"
        with self._admitted(entry, Manifest(lock.name, lock.packages)):
            venv = ("venv", "--no-project", "--python", self._uv.python, "venv")
            self._uv.run(*venv, doing=doing, cwd=entry.folder, holding=holding)
            self._install(entry, lock.packages, ["--python", str(_python(entry))], doing, holding)
            found = checks.contents(_python(entry))
            for name, version in lock.versions.items():
                installed = found.versions.get(name)
                # A wheel's own metadata may add a build label, such as +cpu, to its file name's.
                if not installed or Version(installed).public != Version(version).public:
                    raise IncompleteError(f"cannot {doing}: got {name} {installed}, not {version}")
            self._borrow_bytecode(entry, lock)
            write_atomically(entry.installed, msgspec.json.encode(found.git_hashes))

    def _lay_over(self, entry: CacheEntry, lock: Lock, carrier: CacheEntry) -> None:
        spec = names.at_commit(lock.name)
        assert spec is not None
        snapshot = self._sources.of(spec).snapshot(spec.revision)
        used = [other for other in self._store.entries() if _checked(other).exists()]
        others = [other.folder / "venv" for other in reversed(used[-_NEIGHBOURS:])]
        with self._admitted(entry, Manifest(lock.name, ())):
            overlays.lay_over(carrier.folder / "venv", snapshot, entry.folder / "venv", others)
            write_atomically(entry.installed, b"{}")

    def _install_layer(
        self, entry: CacheEntry, layer: Layer, python: Path, holding: Sequence[int]
    ) -> None:
        needed = {name for package in layer.packages for name in package.needs}
        name = f"layer of {', '.join(sorted(layer.versions.keys() - needed)) or 'nothing'}"
        with self._admitted(entry, Manifest(name, layer.packages)):
            (entry.folder / "site-packages").mkdir()
            where = ["--python", str(python), "--target", "site-packages"]
            self._install(entry, layer.packages, where, f"install a {name}", holding)
            write_atomically(entry.installed, b"{}")

    @contextmanager
    def _admitted(self, entry: CacheEntry, manifest: Manifest) -> Iterator[None]:
        try:
            self._store.admit(entry, manifest)
            yield
        except OSError as error:
            entry.delete()
            raise IncompleteError(f"cannot install {manifest.name}: {error}") from error
        except Exception:
            entry.delete()
            raise
        self._store.account(entry)

    def _install(
        self,
        entry: CacheEntry,
        packages: Sequence[Package],
        where: list[str],
        doing: str,
        holding: Sequence[int],
    ) -> None:
        lines = "".join(f"{self._requirement(package)}\n" for package in packages)
        (entry.folder / "requirements.txt").write_text(lines, encoding="utf-8")
        arguments = ("pip", "install", "--no-deps", "-r", "requirements.txt", *where)
        self._uv.run(*arguments, doing=doing, cwd=entry.folder, holding=holding)

    def _requirement(self, package: Package) -> str:
        if package.wheel:
            from harness.stacks.wheels import Wheels

            return f"{package.name} @ {Wheels(self._config).fetch(package.wheel).as_uri()}"
        build = f" @ {package.url}" if package.url else f"=={package.version}"
        return package.name + build + "".join(f" --hash=sha256:{h}" for h in package.hashes)

    def _check(self, entry: CacheEntry, imports_work: checks.ImportsWork | None) -> Failure | None:
        if _checked(entry).exists() or entry in self._broken:
            return self._broken.get(entry)
        try:
            failure = checks.import_failure(_python(entry), imports_work)
            checks.require_space(entry.folder)
        except IncompleteError:
            # A full disk can leave truncated bytecode, which would later look like a broken stack.
            entry.delete()
            raise
        if failure:
            self._broken[entry] = failure
        else:
            _checked(entry).touch()
        return failure

    def _borrow_bytecode(self, entry: CacheEntry, lock: Lock) -> None:
        """Link the bytecode of stacks with the same packages, since compiling takes seconds."""
        wanted = {package.identity for package in lock.packages}
        donors = {
            other: {package.identity for package in other.manifest().packages}
            for other in self._store.entries()
            if _checked(other).exists()
        }
        while donor := max(donors, key=lambda other: len(donors[other] & wanted), default=None):
            if not (shared := donors[donor] & wanted):
                return
            _link_bytecode(str(donor.folder), str(entry.folder))
            wanted -= shared


def _link_bytecode(theirs: str, ours: str) -> None:
    """Only for sources that are the very same file."""
    for folder, _, files in os.walk(theirs):
        if not folder.endswith("__pycache__"):
            continue
        source, target = Path(folder), Path(ours + folder.removeprefix(theirs))
        for file in files:
            module = f"{file.partition('.')[0]}.py"
            with suppress(OSError):
                if (source.parent / module).samefile(target.parent / module):
                    target.mkdir(exist_ok=True)
                    (target / file).hardlink_to(source / file)


def _python(entry: CacheEntry) -> Path:
    return entry.folder / "venv" / "bin" / "python"


def _checked(entry: CacheEntry) -> Path:
    return entry.folder / "checked"
