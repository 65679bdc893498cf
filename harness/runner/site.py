"""A stack made ready for cells: its environment, its layers and its probe, each on first need."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import psutil

from harness.errors import HarnessError
from harness.project import Project
from harness.runner.probe import running_probe
from harness.runner.tasks import FlowRef, ProbeAddress
from harness.runner.worker import imports
from harness.stacks import BrokenStack, Environment, Layer, Pin, Stacks
from harness.stacks.checks import MODULES


class NotInstalled(Exception):
    """The answer needs the stack, and the caller asked for one without it."""


class Site:
    def __init__(self, project: Project, stacks: Stacks, pin: Pin) -> None:
        self._project = project
        self._stacks = stacks
        self._pin = pin
        self.stack = stacks.identify(pin)
        # For the paths in stored text: what stands in for each folder.
        self.folders = {str(project.root): "", str(Path.home()): "~/"}
        self.probe: ProbeAddress | None = None
        self._environment: Environment | None = None
        self._broken: BrokenStack | None = None
        self._layers: dict[tuple[tuple[str, ...], Path], Layer] = {}
        self._installed: dict[str, str] = {}
        self._lease, self._running = ExitStack(), ExitStack()
        self._starting = threading.Lock()
        # Held only briefly, so that `close` does not wait for a start in the background.
        self._closing = threading.Lock()
        self._closed = False

    def start(self, warm: Sequence[FlowRef] | None) -> ProbeAddress:
        """Build the stack if need be, and start its probe. Only the first call's `warm` counts."""
        with self._starting:
            if self._broken:
                raise self._broken
            if self.probe is None:
                try:
                    self.probe = self._start(warm)
                except BaseException as error:
                    self._broken = error if isinstance(error, BrokenStack) else None
                    with self._closing:
                        self._running.close()
                    raise
            return self.probe

    def _start(self, warm: Sequence[FlowRef] | None) -> ProbeAddress:
        @functools.cache
        def probe_of(python: Path) -> ProbeAddress:
            with self._unless_closed():
                return self._running.enter_context(running_probe(python, self._project.root, warm))

        def witness(python: Path) -> bool:
            seen = warm is not None and imports(probe_of(python), MODULES)
            # A probe that was closed says nothing against its stack.
            with self._unless_closed():
                return seen

        with ExitStack() as lease:
            environment = lease.enter_context(self._stacks.use(self._pin, witness))
            probe = probe_of(environment.python)
            with self._unless_closed():
                self._lease = lease.pop_all()
        self._environment, self.stack = environment, environment.stack
        packages = environment.python.parent.parent.glob("lib/python*/site-packages")
        self.folders |= {str(form): "site-packages/" for p in packages for form in (p, p.resolve())}
        self.folders[probe.scratch] = "tmp/"
        return probe

    @contextlib.contextmanager
    def _unless_closed(self) -> Iterator[None]:
        with self._closing:
            if self._closed:
                raise NotInstalled
            yield

    def start_in_background(self, warm: Sequence[FlowRef] | None) -> None:
        def start() -> None:
            # What goes wrong here goes wrong again, and is reported, when the stack's turn comes.
            with contextlib.suppress(HarnessError, OSError, NotInstalled):
                self.start(warm)

        threading.Thread(target=start, daemon=True).start()

    def layer(self, requirements: tuple[str, ...], base: Path) -> Layer | None:
        if requirements and (requirements, base) not in self._layers:
            self._layers[requirements, base] = self._stacks.layer(self._pin, requirements, base)
        return self._layers.get((requirements, base))

    def install(self, layer: Layer | None) -> str | None:
        assert self._environment is not None
        if layer and layer.key not in self._installed:
            self._installed[layer.key] = str(self._environment.install(layer))
            self.folders[self._installed[layer.key]] = "site-packages/"
        return self._installed[layer.key] if layer else None

    def close(self) -> None:
        with self._closing:
            self._closed = True
            self._running.close()
            self._lease.close()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    # A worker lowering a mid-sized model holds about 2 GB.
    return max(1, min(usable_cores(), psutil.virtual_memory().total // (2 * 2**30)))
