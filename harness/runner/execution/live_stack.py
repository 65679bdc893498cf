"""A stack made ready for cells: its environment, its layers and its probe, each on first need."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from harness.errors import HarnessError
from harness.project import BUILTIN, PROBE, Project
from harness.runner.client.messages import FlowRef, Step, Task, Transcript
from harness.runner.client.server import CAN_FORK, running_probe
from harness.runner.client.sharing import forked_root
from harness.runner.client.worker import Worker, imports
from harness.runner.collect.flows import FlowInfo
from harness.stacks import BrokenStack, Environment, Layer, Pin, Stacks
from harness.stacks.checks import LIBRARY_CHECK, MODULES
from harness.stacks.model import FOR_CASES, LayerTerms

# Seconds for the lazy imports that a warm process has behind it, and a fresh one has not.
_FRESH_GRACE = 30
_STANDARD_LIBRARY = re.compile(r"""~?(?:/[^\s"'/]+)*/lib/(python3\.\d+)/""")


class NotInstalled(Exception):
    """The answer needs the stack, and the caller asked for one without it."""


class SharedProbe:
    """A carrier's probe that lacks one package, for the stacks at its commits to fork from."""

    def __init__(self, project: Project, stacks: Stacks, carrier: Pin, package: str) -> None:
        self._root, self._stacks = project.root, stacks
        self._carrier, self._package = carrier, package
        self._probe: str | None = None
        self._running = ExitStack()
        self._starting = threading.Lock()

    def start(self) -> str | None:
        """Its scratch folder. None where there is no forking, or the carrier is broken."""
        with self._starting, contextlib.suppress(BrokenStack):
            if CAN_FORK and self._probe is None:
                python = self._running.enter_context(self._stacks.use(self._carrier)).python
                probe = running_probe(python, self._root, None, without=self._package)
                self._probe = self._running.enter_context(probe)
        return self._probe

    def close(self) -> None:
        with self._starting:
            self._running.close()


class LiveStack:
    """A stack in use. It is built, and its probe started, only when a task needs that."""

    def __init__(
        self,
        project: Project,
        stacks: Stacks,
        pin: Pin,
        timeout: float | None,
        shared: SharedProbe | None = None,
    ) -> None:
        self.project = project
        self.stacks = stacks
        self.pin = pin
        self.stack = stacks.identify(pin)
        # Folders whose paths mean nothing to a reader -> what stands in for each.
        self.short_names = {str(project.root): "", str(Path.home()): "~/"}
        self.short_names |= {str(PROBE.parent): "harness/", str(BUILTIN / "cases"): "cases/"}
        # The probe's scratch folder, once it runs.
        self.probe: str | None = None
        # From the command line, where it overrules a case's own.
        self._timeout = timeout
        self._shared = shared
        chosen = project.settings.memory_limit_gb
        # Not divided among the workers: a verdict should not depend on how many there are.
        self._memory_limit = int(chosen * 1e9 if chosen else psutil.virtual_memory().total / 2)
        self._worker = Worker()
        self._environment: Environment | None = None
        self._broken: BrokenStack | None = None
        self._layers: dict[tuple[tuple[str, ...], Path, LayerTerms], Layer] = {}
        self._installed: dict[str, str] = {}
        # The scratch folders of further probes, each warmed up with a flow's requirements.
        self._probes_with: dict[Layer, str] = {}
        self._lease, self._running = ExitStack(), ExitStack()
        self._starting = threading.Lock()
        # Held only briefly, so that `close` does not wait for a start in the background.
        self._closing = threading.Lock()
        self._closed = False

    def start(self, warm: Sequence[FlowInfo] | None) -> str:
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

    def _start(self, warm: Sequence[FlowInfo] | None) -> str:
        flows = None if warm is None else _built_in(warm)

        @functools.cache
        def probe_of(python: Path) -> str:
            shared = None if flows is None or self._shared is None else self._shared.start()
            own = running_probe(python, self.project.root, None if shared else flows)
            with self._unless_closed():
                probe = self._running.enter_context(own)
            if shared:
                # Outside the lock, since this waits for the shared probe's imports.
                with ExitStack() as root:
                    root.enter_context(forked_root(shared, python, probe, flows or ()))
                    with self._unless_closed():
                        self._running.push(root.pop_all())
            return probe

        def imports_work(python: Path) -> bool:
            seen = warm is not None and imports(probe_of(python), (*MODULES, LIBRARY_CHECK))
            # A probe that was closed says nothing against its stack.
            with self._unless_closed():
                return seen

        with ExitStack() as lease:
            environment = lease.enter_context(self.stacks.use(self.pin, imports_work))
            probe = probe_of(environment.python)
            with self._unless_closed():
                self._lease = lease.pop_all()
        self._environment, self.stack = environment, environment.stack
        # A stack at a commit links to its carrier's packages.
        packages = [p for venv in environment.venvs for p in venv.glob("lib/python*/site-packages")]
        self.short_names |= {
            str(form): "site-packages/" for p in packages for form in (p, p.resolve())
        }
        self.short_names[probe] = "tmp/"
        return probe

    @contextlib.contextmanager
    def _unless_closed(self) -> Iterator[None]:
        with self._closing:
            if self._closed:
                raise NotInstalled
            yield

    def start_in_background(self, warm: Sequence[FlowInfo] | None) -> None:
        def start() -> None:
            # What goes wrong here goes wrong again, and is reported, when the stack's turn comes.
            with contextlib.suppress(HarnessError, OSError, NotInstalled):
                self.start(warm)

        threading.Thread(target=start, daemon=True).start()

    def warm_up_with(self, layer: Layer, flows: Iterable[FlowInfo]) -> None:
        """Start a probe of their own for flows that cannot be imported without the layer."""
        assert self._environment is not None
        if CAN_FORK and layer not in self._probes_with:
            python, folder = self._environment.python, self._install(layer)
            own = running_probe(python, self.project.root, _built_in(flows), layer=folder)
            with self._unless_closed():
                self._probes_with[layer] = self._running.enter_context(own)
            self.short_names[self._probes_with[layer]] = "tmp/"

    def layer(
        self, requirements: Sequence[str], base: Path, terms: LayerTerms = FOR_CASES
    ) -> Layer | None:
        if (key := (tuple(requirements), base, terms)) not in self._layers and requirements:
            self._layers[key] = self.stacks.layer(self.pin, requirements, base, terms)
        return self._layers.get(key)

    def task(
        self,
        load: Step,
        layer: Layer | None,
        timeout: float | None = None,
        with_grace: bool = True,
        **fields: Any,
    ) -> Task:
        """For the running probe, under this command's limits. It installs the layer."""
        assert self.probe is not None
        suited = (p for warmed, p in self._probes_with.items() if layer and layer.extends(warmed))
        probe = next(suited, self.probe)
        if layer and layer.replaces and probe == self.probe:
            # Its warm root may have imported the stack's own versions.
            fields["fresh"] = True
        return Task(
            probe=probe,
            load=load,
            layer=self._install(layer),
            timeout=self._timeout or timeout or self.project.settings.timeout,
            grace=_FRESH_GRACE if with_grace else 0,
            memory_limit=self._memory_limit,
            **fields,
        )

    def perform(self, task: Task) -> Transcript:
        """For a task that is no cell, such as listing a file."""
        return self._worker.run(task)

    def shorten_paths(self, text: str) -> str:
        for folder in sorted(self.short_names, key=len, reverse=True):
            text = text.replace(f"{folder}/", self.short_names[folder]) if folder != "/" else text
        return _STANDARD_LIBRARY.sub(r"\1/", text) if "/lib/python3" in text else text

    def _install(self, layer: Layer | None) -> str | None:
        assert self._environment is not None
        if layer and layer.key not in self._installed:
            self._installed[layer.key] = str(self._environment.install(layer))
            self.short_names[self._installed[layer.key]] = "site-packages/"
        return self._installed[layer.key] if layer else None

    def close(self) -> None:
        with self._closing:
            self._closed = True
            self._running.close()
            self._lease.close()
        self._worker.close()


def _built_in(flows: Iterable[FlowInfo]) -> list[FlowRef]:
    return sorted({flow.built_in for flow in flows if flow.built_in})


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    # A worker lowering a mid-sized model holds about 2 GB.
    return max(1, min(usable_cores(), psutil.virtual_memory().total // (2 * 2**30)))
