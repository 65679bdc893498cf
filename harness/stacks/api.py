"""The one object through which the rest of the harness reaches stacks."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from harness.analysis.lanes import public_version
from harness.digests import digest
from harness.errors import IncompleteError, UsageError
from harness.project import Project
from harness.records import Stack
from harness.stacks import checks, mixing, names
from harness.stacks.environments import Environment, Installer
from harness.stacks.lanes import Lanes
from harness.stacks.layers import Layers
from harness.stacks.locking import Locker
from harness.stacks.model import FOR_CASES, BrokenStack, Layer, LayerTerms, Pin
from harness.stacks.provenance import rolled_up
from harness.stacks.releases import Releases
from harness.stacks.settings import StackConfig
from harness.stacks.solver import Solver
from harness.stacks.sources import Source
from harness.stacks.store import Store
from harness.stacks.uv import Uv


class Stacks:
    """Resolves names to stacks and builds them. Only `use` installs anything."""

    def __init__(self, project: Project) -> None:
        self._config = config = StackConfig.of(project)
        uv = Uv(config)
        solver = Solver(config, uv)
        self.releases = Releases(config)
        self.store = Store(config, uv)
        self.locker = Locker(config, self.releases, solver)
        self.lanes = Lanes(config, self.releases, self.locker)
        self._installer = Installer(config, uv, self.store, self.locker.sources)
        self._layers = Layers(config, uv, solver)
        self._external: dict[Pin, Stack] = {}

    def resolve(self, spec: str) -> list[Pin]:
        """The stacks that a name stands for, oldest first."""
        return self.lanes.resolve(spec)

    def one(self, spec: str, option: str) -> Pin:
        """For an option that takes a single stack."""
        pins = self.resolve(spec)
        if len(pins) != 1:
            raise UsageError(f"{option} takes one stack here, and {spec} names {len(pins)}")
        return pins[0]

    def default(self) -> list[Pin]:
        """The matrix and the newest pinned nightlies, in lane and time order."""
        return self.lanes.matrix()

    def between(self, first: Pin, last: Pin) -> list[Pin]:
        """Both ends and all between them in their lane, oldest first."""
        return self.lanes.between(first, last)

    def earlier(self, pin: Pin) -> list[Pin]:
        """All that came before it in its lane, oldest first."""
        return self.lanes.earlier(pin)

    def differing(self, one: Pin, other: Pin) -> list[str]:
        """The packages worth passing to `mix`."""
        return mixing.differing(self.locker.lock(one.name), self.locker.lock(other.name))

    def mix(self, base: Pin, donor: Pin, packages: Iterable[str]) -> Pin:
        """`base` with the donor's builds. torch brings its torchvision and CUDA libraries."""
        if base.external or donor.external:
            raise UsageError("an environment given with --python cannot be mixed")
        if not (swapped := names.package_names(packages)):
            return base
        return self.resolve(str(names.Mix(base.name, swapped, donor.name)))[0]

    def at(self, carrier: Pin, package: str, revision: str) -> Pin:
        """`carrier` with the package's Python files from a revision of its source."""
        return Pin(str(names.AtCommit(carrier.name, package, revision)))

    def carrier(self, pin: Pin, package: str) -> Pin:
        """The stack that has the package's native files, with the Python that they came with."""
        spec = pin.at_commit
        return Pin(spec.base) if spec and spec.package == package else pin

    def build_of(self, pin: Pin, package: str) -> object:
        """Equal for stacks that have the same files of the package. None if it has none."""
        lock = self.locker.lock(pin.name)
        while lock.overlay and lock.overlay.package != package:
            lock = lock.overlay.carrier
        wheel = next((found.identity for found in lock.packages if found.name == package), None)
        return wheel and (wheel, lock.overlay and lock.overlay.files)

    def sources(self) -> dict[str, Source]:
        """Package -> its repository, for those that have one."""
        return self.locker.sources.given()

    def revision(self, pin: Pin, package: str, source: Source) -> str | None:
        """The source's commit that the stack's build of `package` came from, or `worktree`."""
        if (spec := pin.at_commit) and spec.package == package:
            snapshot = source.snapshot(spec.revision)
            return names.WORKTREE if snapshot.is_edited else snapshot.commit
        stack = self.identify(pin)
        version = public_version(stack.versions.get(package))
        known = [stack.main_commits.get(package), stack.git_hashes.get(package)]
        tags = [f"refs/tags/v{version}", f"refs/tags/{version}"] if version else []
        commit = next(filter(None, map(source.commit, filter(None, [*known, *tags]))), None)
        main = commit and rolled_up(source.repository.title(commit))
        return source.commit(main) if main else commit

    def untested(self, pin: Pin, baseline: Pin | None) -> list[str]:
        """For a stack at a commit, the native files that it changes, since nothing compiles them.

        They are counted from the baseline, else from the wheel, else from the commit checked out.
        """
        if not (spec := pin.at_commit):
            return []
        source = self.locker.sources.of(spec)
        snapshot = source.snapshot(spec.revision)
        others = filter(None, [baseline, Pin(spec.base)])
        revisions = (self.revision(other, spec.package, source) for other in others)
        since = next(filter(None, revisions), snapshot.commit)
        changed = [f"{spec.package}: {p}" for p in snapshot.native_changes(source.snapshot(since))]
        return [*self.untested(Pin(spec.base), baseline), *changed]

    def existing(self, python: Path) -> Pin:
        """An environment as it is: an interpreter, its name on PATH, or a virtual environment."""
        python = python.expanduser()
        found = shutil.which(python / "bin" / "python" if python.is_dir() else python)
        if found is None:
            raise UsageError(f"{python} is not a Python interpreter")
        # Not resolved: a virtual environment's interpreter is a link out of it.
        pin = Pin(os.path.abspath(found), external=True)  # noqa: PTH100
        self._external.pop(pin, None)
        try:
            self.identify(pin)
        except (IncompleteError, OSError) as error:
            raise UsageError(f"{python} is not a working Python interpreter: {error}") from error
        return pin

    def identify(self, pin: Pin) -> Stack:
        """Locks if needed. A release's git hashes are known once it is built."""
        if not pin.external:
            return self._installer.identify(self.locker.lock(pin.name))
        if pin not in self._external:
            found = checks.contents(Path(pin.name))
            self._external[pin] = Stack(
                key=digest(pin.name, self._config.platform, found),
                name=pin.name,
                day=datetime.now(UTC).date(),
                platform=self._config.platform,
                python=found.python,
                versions=found.versions,
                git_hashes=found.git_hashes,
            )
        return self._external[pin]

    def is_built(self, pin: Pin) -> bool:
        """Never asks the network: a stack that is not locked yet is not built."""
        if pin.external:
            return True
        lock = self.locker.existing(pin.name)
        return lock is not None and self._installer.is_built(lock)

    @contextmanager
    def use(
        self, pin: Pin, imports_work: checks.ImportsWork | None = None
    ) -> Iterator[Environment]:
        """Build the stack if needed, and keep it from eviction meanwhile."""
        with ExitStack() as held:
            try:
                environment = held.enter_context(self._environment(pin, imports_work))
            except OSError as error:
                raise IncompleteError(f"cannot build {pin.name}: {error}") from error
            yield environment

    def _environment(
        self, pin: Pin, imports_work: checks.ImportsWork | None
    ) -> AbstractContextManager[Environment]:
        if not pin.external:
            return self._installer.use(self.locker.lock(pin.name), imports_work)
        stack, python = self.identify(pin), Path(pin.name)
        if failure := checks.import_failure(python, imports_work):
            raise BrokenStack(stack, failure)
        return self._installer.environment(stack, python)

    def layer(
        self, pin: Pin, requirements: Sequence[str], base: Path, terms: LayerTerms = FOR_CASES
    ) -> Layer:
        """Lock what the stack lacks of `requirements`; paths among them are relative to `base`."""
        if spec := pin.at_commit:
            # Every commit gets the carrier's solution, so that only its Python differs.
            return self.layer(Pin(spec.base), requirements, base, terms)
        external = Path(pin.name) if pin.external else None
        builds = () if external else self.locker.lock(pin.name).packages
        return self._layers.lock(self.identify(pin), builds, requirements, base, external, terms)
