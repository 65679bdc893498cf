"""Imports the user's case and flow files."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import site
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import harness
from harness.probe import mistakes, reads

if TYPE_CHECKING:
    from harness.probe.flows import Flow

_BUILTIN_FLOWS = Path(__file__).resolve().with_name("flows")


def add_layer(folder: str | None) -> None:
    if folder is not None:
        reads.ignore(folder)
        site.addsitedir(folder)


def load_cases(
    path: Path,
) -> tuple[list[dict[str, Any]], dict[str, Callable[[], harness.Case]]]:
    """The options of each use of `case` in the file, and a builder for each case name."""
    declarations = []
    builders: dict[str, Callable[[], harness.Case]] = {}
    for function, options in harness._declared.get(import_file(path).__name__, []):
        name = options.get("name") or function.__name__
        declarations.append({**options, "name": name})
        for variant in (variants := options.get("variants", ())):
            builders[f"{name}[{variant}]"] = functools.partial(function, variant)
        if not variants:
            builders[name] = function
    return declarations, builders


def load_flow(path: str, class_name: str) -> Flow:
    file = Path(path)
    if file.parent == _BUILTIN_FLOWS:
        module = importlib.import_module(f"harness.probe.flows.{file.stem}")
    else:
        module = import_file(file)
        mistakes.check_flow(getattr(module, class_name))
    flow: Flow = getattr(module, class_name)()
    return flow


def import_file(path: Path) -> ModuleType:
    """Import under a name in `sys.modules`: strict export imports a model's module again."""
    reads.watch()
    sys.path.insert(0, str(path.parent))
    sys.path += map(str, filter(Path.is_dir, [Path.cwd(), Path.cwd() / "src"]))
    name = path.stem.replace(".", "_")
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    loader = reads.SourceLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
