"""Lists a file's cases on one stack. Only generated files and scripts need the stack for that."""

import ast
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from harness.digests import digest
from harness.errors import IncompleteError, UsageError
from harness.files import write_atomically
from harness.records import Stack
from harness.runner import source
from harness.runner.casefile import CaseFile, Declaration
from harness.runner.cell import digests_of, probe_digest, unmet_need
from harness.runner.flows import SCRIPT
from harness.runner.tasks import Report, Step

# On a case that was taken from a script's export.
RECIPE_TAG = "harness-recipe"
_WORK = re.compile(r"\bdef (test\w*|main)\(|\b(export\w*|to_edge\w*|compile)\(")
_BACKENDS = {"XnnpackPartitioner": "xnnpack", "CoreMLPartitioner": "coreml"}


class Listing(msgspec.Struct):
    declarations: list[Declaration]
    # What the import read: path relative to the file -> digest.
    files: dict[str, str] = {}


class Lister:
    def __init__(
        self, stack: Stack, cache: Path | None, perform: Callable[[CaseFile, Step], Report]
    ) -> None:
        self._stack = stack
        self._cache = cache
        self._perform = perform

    def list(self, file: CaseFile) -> Listing:
        if file.is_literal:
            return Listing(file.declarations)
        if unmet_need(file.header.needs, self._stack, file.path):
            return _stand_in(file)
        return self._script(file) if file.kind == "script" else self._generated(file)

    def _generated(self, file: CaseFile) -> Listing:
        key = digest(self._stack.key, str(file.path), file.text, probe_digest())
        entry = self._cache and self._cache / f"{key}.json"
        if entry and (listing := _read_current(entry, file)):
            return listing
        report = self._perform(file, Step("load", {"path": str(file.path)}))
        if report.fault:
            return _stand_in(file)
        functions = {declared.name: declared.function for declared in file.declarations}
        listing = Listing(
            [
                file.declaration(found | {"function": functions.get(found["name"])})
                for found in report.value
            ],
            digests_of(report.inputs, file.path),
        )
        if entry:
            write_atomically(entry, msgspec.json.encode(listing))
        return listing

    def _script(self, file: CaseFile) -> Listing:
        name = file.path.stem
        declarations = [Declaration(name=name, flows=(SCRIPT.name,))]
        step = Step("script", {"action": "count_exports", "path": str(file.path)})
        report = self._perform(file, step)
        if report.fault and report.fault.machine_fault:
            raise IncompleteError(f"{file.path} could not be run: {report.fault.message}")
        if not (report.fault or report.facts.get("exports")) and (idle := _never_called(file)):
            raise UsageError(
                f"{file.path} defines {idle} but never runs it, and exports nothing; "
                "add the call at its end"
            )
        for number in range(1, report.facts.get("exports", 0) + 1):
            # The first keeps the bare name, so that it is the same case wherever the script stops.
            case = name if number == 1 else f"{name}[{number}]"
            declarations.append(Declaration(name=case, tags=(RECIPE_TAG,), export=number))
        return Listing(declarations)


def _never_called(file: CaseFile) -> str | None:
    """As in a test pasted without its runner, which would pass for doing nothing."""
    mentions = file.definitions.mentions
    if mentions("main") or mentions("run_tests"):
        return None
    defined = (n for n in file.tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
    idle = (n.name for n in defined if not mentions(n.name) and _WORK.search(ast.unparse(n)))
    return next(idle, None)


def flows_of_script(file: CaseFile) -> list[str]:
    """From its source, so that they are the same on a stack where it fails early."""
    calls = [node for node in ast.walk(file.tree) if isinstance(node, ast.Call)]
    called = {ast.unparse(call.func).rpartition(".")[2] for call in calls}
    names = {node.id for node in ast.walk(file.tree) if isinstance(node, ast.Name)}
    for node in ast.walk(file.tree):
        if isinstance(node, ast.alias) and node.asname in names:
            names.add(node.name)
    flows = [flow for name, flow in _BACKENDS.items() if name in called | names]
    if "to_backend" in called and "to_edge_transform_and_lower" not in called:
        flows = ["xnnpack-to-backend" if flow == "xnnpack" else flow for flow in flows]
    if "to_backend" in called and "CoreMLBackend" in source.strings_in(file.tree):
        flows.append("coreml-whole-module")
    return flows or ["portable"]


def _stand_in(file: CaseFile) -> Listing:
    """For a file that cannot be imported: cells that will say why."""
    flows = (SCRIPT.name,) if file.kind == "script" else ()
    return Listing(file.declarations or [Declaration(name=file.path.stem, flows=flows)])


def _read_current(entry: Path, file: CaseFile) -> Listing | None:
    try:
        listing = msgspec.json.decode(entry.read_bytes(), type=Listing)
    except (OSError, msgspec.DecodeError):
        return None
    folder = file.path.parent
    current = all(source.file_digest(folder / path) == was for path, was in listing.files.items())
    return listing if current else None
