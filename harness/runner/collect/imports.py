"""Follows a file's imports through the user's own modules, without running any.

That gives all the code behind a case or a flow, and tells whether the code is all there is to it.
"""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.digests import digest
from harness.project import PROBE
from harness.runner.collect import source

FLOWS = PROBE / "flows"

# Libraries that compute from their arguments alone, but for the functions that `_READER` matches.
_COMPUTING = re.compile(
    r"(harness|torch|numpy|torchao\.quantization|executorch\.(exir|backends)|importlib\.metadata"
    r"|__future__|abc|collections|contextlib|copy|dataclasses|enum|functools|itertools|math"
    r"|operator|random|re|string|types|typing|warnings)(\.|$)"
)
# Those functions, and Python's own ways to a file, the machine or a docstring.
_READER = re.compile(
    r"(?i)(^|_)(load|read|open|hub|memmap|cuda|mps)|file|loader|dataset|datasource|importer|available"
    r"|^(os|sys|exec|genfromtxt|fromregex|cpp_extension|__import__|__doc__)$"
)


@dataclass(frozen=True)
class Code:
    """A file and the user's modules that it imports, at any depth."""

    files: tuple[Path, ...]
    digest: str
    # What in it might read a file, a variable or the machine. None if nothing can.
    reaches_out: str | None


def search_path(file: Path, root: Path) -> list[Path]:
    """Where the probe lets that file import from."""
    return [file.parent, root, root / "src"]


def code_behind(file: Path, root: Path, own: source.Definitions | None = None) -> Code:
    """`own` stands in for what the file itself defines."""
    modules = {file: own or source.definitions_in(file)}
    pending, outside = [file], []
    while pending:
        importer = pending.pop()
        for name, bound, level in _imports(modules[importer]):
            folders = [importer.parents[level - 1]] if level else search_path(file, root)
            found = list(_files_of(name, folders))
            for path in found:
                if path not in modules:
                    modules[path] = source.definitions_in(path)
                    pending.append(path)
            if not importer.is_relative_to(FLOWS):
                outside.append((name, bound, bool(found)))
    users = [module for path, module in modules.items() if not path.is_relative_to(FLOWS)]
    names = set().union(*(module.names for module in users))
    reaching = [
        name
        for name, bound, is_local in outside
        if any(map(_READER.search, name.split(".")[1:]))
        or not (is_local or _COMPUTING.match(name) or _is_idle(name, bound, names))
    ]
    reaching += sorted(filter(_READER.search, names))
    reaching += ["eval" for module in users if module.calls_eval]
    return Code(
        tuple(modules), digest([m.whole for m in modules.values()]), next(iter(reaching), None)
    )


def module_path(name: str, folders: Sequence[Path]) -> Path | None:
    """The file or folder of a top-level module of the user's, or of the harness."""
    if name == "harness":
        return PROBE.parent
    files = (path for f in folders for path in (f / name / "__init__.py", f / f"{name}.py"))
    if file := next(filter(Path.is_file, files), None):
        return file.parent if file.name == "__init__.py" else file
    return next(filter(Path.is_dir, (folder / name for folder in folders)), None)


def _imports(module: source.Definitions) -> Iterator[tuple[str, str, int]]:
    """Each dotted name, the name that it is bound to, and how many packages up it starts."""
    for node in module.imports:
        for alias in node.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                yield alias.name, bound, 0
            else:
                yield ".".join(filter(None, [node.module, alias.name])), bound, node.level


def _files_of(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Of the harness, only the flows: the rest of it is part of every key."""
    top, *rest = name.split(".")
    starts = [PROBE.parent] if top == "harness" else [folder / top for folder in folders]
    for start in starts:
        for path in (start.joinpath(*rest[:depth]) for depth in range(len(rest) + 1)):
            for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
                if (top != "harness" or file.is_relative_to(FLOWS)) and file.is_file():
                    yield file


def _is_idle(name: str, bound: str, used: set[str]) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names and bound not in {*used, "*"}
