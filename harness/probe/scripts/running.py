"""Runs a plain script. Imports no torch, since a script may set variables before it does."""

from __future__ import annotations

import contextlib
import linecache
import random
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from harness.probe import channel, reads
from harness.probe.failures import CaseError
from harness.probe.scripts.importing import when_imported
from harness.probe.scripts.testing import TestRuns

if TYPE_CHECKING:
    from harness.probe.scripts.watcher import Watcher


def run(path: str, source: str, needs_pytest: bool = False) -> None:
    """As `python path` would, if the file held `source`. A test that fails raises its error."""
    reads.watch()
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = path
    # A notebook has it without an import.
    vars(module)["display"] = print
    sys.argv = [path]
    sys.path.insert(0, str(Path(path).parent))
    # Tracebacks and `inspect` read source from here. Without a time, the entry never expires.
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    tests = TestRuns()
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        if needs_pytest:
            tests.run_pytest(module)
    except SystemExit as ending:
        if ending.code not in (None, 0) and not tests.errors:
            raise
    tests.finish()


def run_watched(never_called: str | None = None, remark: str = "", **script: Any) -> str:
    """Run the script, and give its status."""
    if remark:
        channel.note(remark)
    watcher, ending = watch(**script)
    if never_called and not (ending or (watcher and watcher.references)):
        raise CaseError(
            f"the script defines {never_called} but never runs it, and exports nothing; "
            "add the call at its end"
        )
    if watcher is None:
        channel.enter("run")
        return "passed"
    from harness.probe.scripts.verdict import Conclusion

    return Conclusion(watcher).draw(ending)


def run_explained(folder: str, **script: Any) -> None:
    """For `repro`; see harness.probe.repro.explaining."""
    with contextlib.ExitStack() as listening:
        reasons = []

        def listen(_: ModuleType) -> None:
            from harness.probe.repro.artifacts import partitioners_reasons

            reasons.append(listening.enter_context(partitioners_reasons()))

        when_imported("executorch.exir", listen)
        watcher, ending = watch(**script)
    if watcher:
        from harness.probe.repro.explaining import ExplainedConclusion

        found = next(iter(reasons), None)
        ExplainedConclusion(watcher, folder=Path(folder), reasons=found).explain(ending)


def watch(**script: Any) -> tuple[Watcher | None, BaseException | None]:
    """What was seen of the script if it imported torch, and the error that ended it."""
    watchers: list[Watcher] = []
    # A seeded run is one of those that the script could have had, and can be had again.
    random.seed(0)
    when_imported("numpy.random", lambda module: module.seed(0))
    when_imported("torch", lambda _: watchers.append(start_watcher()))
    try:
        run(**script)
    except (Exception, SystemExit) as error:
        if not watchers:
            raise
        return watchers[0], error
    return next(iter(watchers), None), None


def start_watcher() -> Watcher:
    import torch

    from harness.probe.scripts import executorch_hooks, onnx_hooks, torch_hooks
    from harness.probe.scripts.watcher import Watcher

    torch.default_generator.manual_seed(0)
    watcher = Watcher()
    for hooks in (torch_hooks.TorchHooks, executorch_hooks.ExecuTorchHooks, onnx_hooks.OnnxHooks):
        hooks(watcher).install()
    return watcher
