"""Which of a case's extra packages a script needs. The others may be private, and stay behind."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import distributions

from packaging.utils import canonicalize_name

from harness.runner.collect.casefile import package_name
from harness.runner.collect.flows import FlowInfo
from harness.stacks.model import Package, with_dependencies


def imported(sources: Iterable[str | bytes], installed: str | None) -> set[str]:
    """The packages in the folder `installed` that hold a module which the sources import."""
    modules: set[str] = set()
    for source in sources:
        # A file that was only read, or whose import is the failure, need not parse.
        with suppress(SyntaxError, ValueError):
            modules.update(_imports(ast.parse(source)))
    found: set[str] = set()
    for package in distributions(path=[installed] if installed else []):
        # Whole names, since packages may share a namespace.
        own = {
            ".".join([*file.parent.parts, file.name.partition(".")[0]]).removesuffix(".__init__")
            for file in package.files or ()
            if file.suffix in (".py", ".so")
        }
        if own & modules:
            found.add(canonicalize_name(package.name))
    return found


def of_flow(flow: FlowInfo) -> set[str]:
    """What a built-in flow's backend imports by itself. None of it is private."""
    public = () if flow.own_file else flow.requires
    return set(map(package_name, public))


def with_registrations(code: str, case: ast.Module, installed: str | None) -> Iterator[str]:
    """The code with one more of its case file's imports, each of which may register its operator.

    `torch.ops.team.op` needs an import whose names it does not use.
    """
    if not re.search(r"\bops\.(?!aten\b)\w", code):
        return
    present = set(_imports(ast.parse(code)))
    for node in case.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and not present >= set(_imports(node)):
            line = ast.unparse(node)
            if imported([line], installed):
                yield re.sub(r"(?m)^import torch$", f"import torch\n{line}", code, count=1)


def _imports(tree: ast.AST) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            for alias in node.names:
                parts = ".".join([*start, alias.name]).split(".")
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def fewest(
    certain: set[str], packages: Sequence[Package], suffices: Callable[[list[Package]], bool]
) -> list[Package] | None:
    """Those that are `certain`, and any other without which the script does not do its job.

    A pickle, a plug-in or a custom operator can need a package that no line imports.
    """
    least = with_dependencies(certain, packages)
    if suffices(least):
        return least
    kept = list(packages)
    if kept == least or not suffices(kept):
        return None
    inner = {name for package in packages if not package.is_local for name in package.needs}
    doubtful = [p for p in packages if p not in least and (p.is_local or p.name not in inner)]
    wanted = certain | {package.name for package in doubtful}
    # A package can go only after those that depend on it.
    doubtful.sort(key=lambda package: -len(with_dependencies([package.name], packages)))
    for package in doubtful:
        fewer = with_dependencies(wanted - {package.name}, packages)
        if fewer == kept or (fewer != least and suffices(fewer)):
            kept = fewer
            wanted.remove(package.name)
    return kept
