"""A stack made ready for cells: its environment, its layers and its probe, each on first need."""

import contextlib
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import psutil

from harness.errors import HarnessError
from harness.project import Project
from harness.runner.probe import running_probe
from harness.runner.tasks import FlowRef, ProbeAddress
from harness.stacks import BrokenStack, Environment, Layer, Pin, Stacks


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
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._closed = False

    def start(self, warm: Sequence[FlowRef] | None) -> ProbeAddress:
        """Build the stack if need be, and start its probe. Only the first call's `warm` counts."""
        with self._lock, ExitStack() as resources:
            if self._broken:
                raise self._broken
            if self.probe is None:
                try:
                    environment = resources.enter_context(self._stacks.use(self._pin))
                except BrokenStack as broken:
                    self._broken = broken
                    raise
                if self._closed:
                    raise NotInstalled
                self.probe = resources.enter_context(
                    running_probe(environment.python, self._project.root, warm)
                )
                self._environment, self.stack = environment, environment.stack
                packages = environment.python.parent.parent.glob("lib/python*/site-packages")
                self.folders |= {
                    str(form): "site-packages/" for p in packages for form in (p, p.resolve())
                }
                self.folders[self.probe.scratch] = "tmp/"
                self._resources = resources.pop_all()
            return self.probe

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
        self._closed = True
        self._resources.close()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    # A worker lowering a mid-sized model holds about 2 GB.
    return max(1, min(usable_cores(), psutil.virtual_memory().total // (2 * 2**30)))
