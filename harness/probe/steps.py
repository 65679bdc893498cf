"""The steps of a cell. Each builds on the ones before it, in this process or in its parent.

torch is imported inside the steps, since the probe's root must stay free of it.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import Case, PteCase
from harness.probe import channel, failures, loading, mistakes, overlay, reads
from harness.probe.scripts import running

if TYPE_CHECKING:
    from harness.probe.flows import BaseFlow
    from harness.probe.trial import Trial

_builders: dict[str, Callable[[], Case]] = {}
_trial: Trial
_never_freed: list[BaseException] = []


def perform(step: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Do one step. The reply holds its `value` or its `failure`."""
    channel.end_within(arguments.pop("seconds_left"))
    try:
        reply = {"value": _STEPS[step](**arguments)}
    except BaseException as error:
        reply = {"failure": failures.describe(error)}
        # Freeing a program that corrupted the heap would crash before the first fault is told.
        _never_freed.append(error)
    try:
        if loaded := overlay.prove():
            channel.tell(loaded=loaded)
    except failures.CaseError as error:
        # Whatever the step gave, it says nothing of the commit.
        channel.enter("setup")
        reply = {"failure": failures.describe(error)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    channel.tell(peak_memory=peak if sys.platform == "darwin" else peak * 1024)
    # A collection that walked these objects after a fork would copy every page they are on.
    gc.freeze()
    return reply | {"forkable": _is_forkable()}


def _is_forkable() -> bool:
    """Forks lose a process's other threads, and share its children and its files' positions."""
    own = Path("/proc/self")
    threads = list(own.glob("task/*"))
    if len(threads) != 1 or any(file.read_text() for file in own.glob("task/*/children")):
        return False
    opened = (descriptor.resolve() for descriptor in own.glob("fd/*") if descriptor.is_file())
    return not any(reads.is_users(str(path)) for path in opened)


def import_stack(also: Sequence[str] = (), layer: str | None = None) -> None:
    loading.add_layer(layer)
    gc.disable()  # imports make many objects and little garbage
    try:
        for module in ("harness.probe.trial", "executorch.exir", *also):
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
        # Lowering makes short-lived objects by the million; the default collects every 700.
        gc.set_threshold(20_000)


def warm_up(flows: list[list[str]]) -> None:
    """Take a toy model through `flows`, so that no fork pays for their lazy imports."""
    import_stack()
    gc.disable()
    for reference in flows:
        # A flow that is broken here is broken in each cell too, which is where it is reported.
        with contextlib.suppress(Exception):
            _warm_up_flow(loading.load_flow(*reference))
    # Once here, and not again in each fork.
    with contextlib.suppress(failures.CaseError):
        overlay.prove()
    gc.collect(0)
    gc.freeze()
    gc.enable()


def _warm_up_flow(flow: BaseFlow) -> None:
    """Its variables hold only meanwhile, since other flows fork from this process too."""
    before = {name: os.environ.get(name) for name in flow.environment()}
    os.environ.update(flow.environment())
    imported = set(sys.modules)
    try:
        if flow.missing() is None:
            flow.warm_up()
    finally:
        # A package that failed to import leaves its modules behind, which would then import.
        for name in sorted(sys.modules.keys() - imported):
            if (parent := name.rpartition(".")[0]) and parent not in sys.modules:
                del sys.modules[name]
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def check(flow: list[str], layer: str | None) -> dict[str, Any]:
    loading.add_layer(layer)
    with loading.using_flow(*flow) as loaded:
        return {"missing": loaded.missing(), "shares_export": loaded.shares_export}


def ability(flow: list[str], layer: str | None, env: list[tuple[str, str]]) -> dict[str, Any]:
    _prepare(layer, env)
    with loading.using_flow(*flow) as loaded:
        missing = loaded.missing()
        return {"missing": missing, "cannot_run": None if missing else loaded.cannot_run()}


def load(path: str, layer: str | None, env: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Import a case file, and give its declarations."""
    _prepare(layer, env)
    declarations, builders = loading.load_cases(Path(path))
    _builders.update(builders)
    return declarations


def script(action: str, layer: str | None, **arguments: Any) -> Any:
    """Run a plain script, or do one of the things in `replay` with it or a saved program."""
    os.chdir(tempfile.mkdtemp())
    if action.startswith("run"):
        loading.add_layer(layer)
        return getattr(running, action)(**arguments)
    from harness.probe.scripts import replay

    _prepare(layer, [])
    return _builders.update(getattr(replay, action)(**arguments) or {})


def pte(
    path: str, case: str, layer: str | None, env: list[tuple[str, str]], data: list[str], **job: Any
) -> Any:
    """Run a program that was made elsewhere: the file at `path`, or the one that a case names."""
    _prepare(layer, env)
    from harness.probe import values
    from harness.probe.shipped.running import run

    reads.watch()
    reads.ignore(*(Path(file).parent for file in (job["record_as"], job["save_as"]) if file))
    if path.endswith(".pte"):
        return run(PteCase(path, data=data), Path(), **job)
    load(path, layer, env)
    channel.enter("build")
    values.seed()
    if not isinstance(built := _builder(case)(), PteCase):
        raise failures.CaseError(f"the flow pte takes a PteCase, not a {type(built).__name__}")
    return run(built, Path(path).parent, **job)


def _builder(case: str) -> Callable[[], Any]:
    if case not in _builders:
        raise failures.CaseError(f"importing the file did not declare {case}")
    return _builders[case]


def _prepare(layer: str | None, env: list[tuple[str, str]]) -> None:
    loading.add_layer(layer)
    from harness.probe import values

    os.environ.update(env)
    values.seed()


def build(case: str, transplant: list[str] | None) -> None:
    """`transplant` is "save" or "take", and the folder for the case's inputs and weights."""
    from harness.probe.transplant import save, take
    from harness.probe.trial import Trial

    global _trial
    builder = _builder(case)
    if transplant:
        carry, folder = save if transplant[0] == "save" else take, transplant[1]
        reads.ignore(folder)
        _trial = Trial(lambda: carry(builder(), case, folder))
    else:
        _trial = Trial(builder)


def export() -> None:
    _trial.programs()


def run_flow(
    flow: list[str], folder: str, keep_as: str | None, save_as: str | None, known: list[str] | None
) -> str:
    """The status; or `known`, if what the case built has one of the digests in `known`."""
    from harness.probe.graph_digest import graph_digest

    channel.enter("setup")
    if keep_as:
        _trial.keep_as = Path(keep_as)
        reads.ignore(_trial.keep_as.parent)
    _trial.save_as = Path(save_as) if save_as else None
    with loading.using_flow(*flow) as loaded:
        mistakes.check_options(_trial.case, type(loaded))
        programs = loaded.export(_trial)
        if known is not None and (digest := graph_digest(_trial, programs)):
            channel.tell(graph_digest=digest)
            if digest in known:
                return "known"
        return loaded.execute(_trial, programs, Path(folder))


def inspect(flow: list[str], action: str, folder: str, **job: Any) -> None:
    """Find out what `repro` needs to know of the case, and leave its files in `folder`."""
    from harness.probe.repro import observing, recording

    if action == "record":
        recording.record(_trial, job["call"], Path(folder))
        return
    if job["file"]:
        observing.tell_builder(Path(job["file"]), job["case"])
    with loading.using_flow(*flow) as loaded:
        observing.observe(loaded, _trial, Path(folder))


def measure(action: str, **arguments: Any) -> Any:
    from harness.probe import timing

    return getattr(timing, action)(**arguments)


_STEPS: dict[str, Callable[..., Any]] = {
    "import": import_stack,
    "check": check,
    "ability": ability,
    "load": load,
    "script": script,
    "pte": pte,
    "build": build,
    "export": export,
    "flow": run_flow,
    "inspect": inspect,
    "measure": measure,
}
