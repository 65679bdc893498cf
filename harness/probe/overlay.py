"""The probe's part in a stack at a commit: proving whose code runs, and sharing torch's import."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import importlib
import json
import os
import sys
from pathlib import Path

from harness.probe.failures import CaseError

# Written by harness.stacks.overlays.
_LISTING = "laid-over.json"


def prove() -> dict[str, list[str]]:
    """Package -> its loaded files, which must be the commit's own. Empty on other stacks."""
    loaded: dict[str, list[str]] = {package: [] for package in _laid(sys.prefix)}
    for module in list(sys.modules.values()) if loaded else ():
        # Not getattr, which makes a lazy module load.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec and spec.has_location and (package := spec.name.partition(".")[0]) in loaded:
            loaded[package].append(_checked(sys.prefix, package, spec.origin))
    return loaded


def linked_folders() -> list[Path]:
    """Where the carrier's files really are, if there is a carrier: among the cache's stacks."""
    return [Path(sys.prefix).parents[1]] if _laid(sys.prefix) else []


@functools.cache
def _laid(prefix: str) -> dict[str, dict[str, str]]:
    listing = Path(prefix, _LISTING)
    return json.loads(listing.read_bytes()) if listing.exists() else {}


@functools.cache
def _checked(prefix: str, package: str, file: str) -> str:
    """The file's path in the package."""
    folder = f"{prefix}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    path = file.removeprefix(f"{folder}/{package}/")
    if path == file:
        raise CaseError(f"{file} was imported in place of the commit's {package}")
    if blob := _laid(prefix)[package].get(path):
        content = Path(file).read_bytes()
        if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != blob:
            raise CaseError(f"{file} is not as the commit has it; remove the stack")
    return path


def import_all_but(package: str) -> None:
    """Import and warm up what is the same at each of the package's commits."""
    if package == "torch":
        return
    gc.disable()
    # Any import of it now fails, so none of the wheel's Python can stay behind.
    sys.modules[package] = None  # type: ignore[assignment]
    # What fails here fails again in the cell, which is where it is reported.
    with contextlib.suppress(Exception):
        import torch

        torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)).run_decompositions()
        importlib.import_module("torchao.quantization.pt2e")
    del sys.modules[package]
    gc.freeze()
    gc.enable()


def enter(python: str) -> None:
    """Turn a fork of the carrier's interpreter into one of this environment."""
    old, new = sys.prefix, str(Path(python).parents[1])
    sys.path[:] = [entry.replace(old, new) for entry in sys.path]
    os.environ["PATH"] = os.environ["PATH"].replace(old, new)
    sys.prefix = sys.exec_prefix = new
    sys.executable = python
    importlib.invalidate_caches()
