"""Imports the user's case and flow files."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import site
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import harness
from harness.probe import channel, failures, mistakes, reads

if TYPE_CHECKING:
    from harness.probe.flows import BaseFlow

_BUILTIN_FLOWS = Path(__file__).resolve().with_name("flows")
# These hooks call the code under test, so what is raised beneath them is not their own doing.
_STAGE_HOOKS = ("export", "lower", "serialize", "make", "load")


def add_layer(folder: str | None) -> None:
    if folder is not None and folder not in sys.path:
        reads.ignore(folder)
        # In front of the stack's packages, since it may hold other versions of them.
        sys.path.insert(0, folder)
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


def load_flow(path: str, class_name: str) -> BaseFlow:
    file = Path(path)
    if file.parent == _BUILTIN_FLOWS:
        module = importlib.import_module(f"harness.probe.flows.{file.stem}")
    else:
        module = import_file(file)
        mistakes.check_flow(getattr(module, class_name))
    flow: BaseFlow = getattr(module, class_name)()
    return flow


@contextlib.contextmanager
def using_flow(path: str, class_name: str) -> Iterator[BaseFlow]:
    """Sets the flow's variables, and tells the host whom a failure under it concerns."""
    flow = None
    try:
        flow = load_flow(path, class_name)
        channel.tell(flow_owner=flow.owner, tracker=flow.tracker, remedies=dict(flow.remedies))
        os.environ.update(flow.environment())
        yield flow
    except BaseException as error:
        if Path(path).parent != _BUILTIN_FLOWS:
            channel.tell(in_own_flow=flow is None or _raised_by(flow, error))
        raise


def _raised_by(flow: BaseFlow, error: BaseException) -> bool:
    """Whether a team's own code raised it, or called what did outside the stages under test."""
    codes = [
        frame.f_code
        for link in failures.chain(error)
        for frame, _ in traceback.walk_tb(link.__traceback__)
    ]
    own = {id(getattr(v, "__code__", None)) for c in type(flow).__mro__ for v in vars(c).values()}
    hooks = [code for code in codes if id(code) in own and reads.is_users(code.co_filename)]
    in_helper = bool(hooks) and not any(code.co_name in _STAGE_HOOKS for code in hooks)
    return in_helper or reads.is_users(codes[-1].co_filename)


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
