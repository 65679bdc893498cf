"""Measures a loaded program, in a process that never held the exporter or the eager model."""

from __future__ import annotations

import importlib
import re
import resource
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from harness.probe import compat

_WARM_UP_ROUNDS = 2
_make_calls: Callable[[], None]


def save(
    file: Path, calls: list[tuple[str, list[Any]]], destination: Path, data: Path | None = None
) -> None:
    """Keep the program with its methods' flat inputs, and the kernel libraries that it needs."""
    shutil.copyfile(file, destination)
    if data:
        shutil.copyfile(data, destination.with_suffix(".ptd"))
    libraries = sorted(torch.ops.loaded_libraries)
    torch.save({"calls": calls, "libraries": libraries}, destination.with_suffix(".inputs"))


def import_runtime() -> None:
    for module in ("executorch.runtime", "executorch.extension.pybindings.portable_lib"):
        importlib.import_module(module)


def load(program: str) -> dict[str, float]:
    """Load it and warm it up. Gives the time to load, and the runtime's peak memory."""
    global _make_calls
    import_runtime()
    file, data = Path(program), Path(program).with_suffix(".ptd")
    saved = torch.load(file.with_suffix(".inputs"), weights_only=True)
    for library in saved["libraries"]:
        torch.ops.load_library(library)
    compat.run_on_one_thread()
    peak_since = _watch_memory(file)
    started = time.process_time()
    methods = compat.load_methods(file, dict(saved["calls"]), data if data.exists() else None)
    seconds = time.process_time() - started

    def make_calls() -> None:
        for name, inputs in saved["calls"]:
            methods[name](inputs)

    _make_calls = make_calls
    for _ in range(_WARM_UP_ROUNDS):
        make_calls()
    return {"load_ms": seconds * 1000, "runtime_memory": peak_since()}


def time_calls(seconds: float) -> float:
    """Milliseconds for the calls, repeated for that long. It is processor time, not wall time."""
    started, rounds = time.process_time(), 0
    while (spent := time.process_time() - started) < seconds or not rounds:
        _make_calls()
        rounds += 1
    return spent / rounds * 1000


def _watch_memory(program: Path) -> Callable[[], int]:
    """Gives a function for how far the peak has risen since, in bytes."""
    if sys.platform == "darwin":
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status("RssAnon")

    def growth() -> int:
        mappings = rf"{re.escape(program.stem)}\.pt[ed]\n(?:.*\n)*?Rss: *(\d+)"
        own = 1024 * sum(map(int, re.findall(mappings, Path("/proc/self/smaps").read_text())))
        # The libraries' code is paged in as it runs, and is not the program's.
        libraries = _status("RssFile") - own
        return max(_status("VmHWM") - libraries, _status("RssAnon") + own) - before

    return growth


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
