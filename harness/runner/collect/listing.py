"""Lists a file's cases on one stack. Only generated files and scripts need the stack for that."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.digests import digest
from harness.errors import IncompleteError, UsageError
from harness.files import write_atomically
from harness.records import Stack
from harness.runner.client.messages import Step, Transcript
from harness.runner.collect import source
from harness.runner.collect.casefile import CaseFile, Declaration
from harness.runner.collect.cell import probe_digest, unmet_need
from harness.runner.collect.flows import SCRIPT

# On a case that was taken from a script's export.
RECIPE_TAG = "harness-recipe"
_WORK = re.compile(r"\bdef (test\w*|main)\(|\b(export\w*|to_edge\w*|compile)\(")
_BACKENDS = {"XnnpackPartitioner": "xnnpack", "CoreMLPartitioner": "coreml"}


class Listing(msgspec.Struct):
    """The cases of one file, and the files that importing it read."""

    declarations: list[Declaration]
    read: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Lister:
    """Lists files on one stack, through `perform` where reading them is not enough."""

    _stack: Stack
    _cache: Path | None
    # Whether to pass over what is cached.
    _anew: bool
    _perform: Callable[[CaseFile, Step], Transcript]

    def list(self, file: CaseFile) -> Listing:
        if file.is_literal:
            return Listing(file.declarations)
        if unmet_need(file.header.needs, self._stack, file.path):
            return _stand_in(file)
        return self._script(file) if file.kind == "script" else self._generated(file)

    def _generated(self, file: CaseFile) -> Listing:
        key = digest(self._stack.key, str(file.path), file.text, file.code.digest, probe_digest())
        # The cases of such a file may come from anything that it reads or imports.
        varies = file.code.reaches_out or any("/" in d or d[:1] == "." for d in file.dependencies)
        entry = self._cache / f"{key}.json" if self._cache and not varies else None
        if entry and not self._anew:
            with suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(entry.read_bytes(), type=Listing)
        transcript = self._perform(file, Step("load", {"path": str(file.path)}))
        if transcript.fault:
            return _stand_in(file)
        functions = {declared.name: declared.function for declared in file.declarations}
        listing = Listing(
            [
                file.declaration(found | {"function": functions.get(found["name"])})
                for found in transcript.value
            ],
            frozenset(file.inputs(transcript)),
        )
        if entry:
            write_atomically(entry, msgspec.json.encode(listing))
        return listing

    def _script(self, file: CaseFile) -> Listing:
        name = file.path.stem
        declarations = [Declaration(name=name, flows=(SCRIPT.name,))]
        step = Step("script", {"action": "count_exports", "path": str(file.path)})
        transcript = self._perform(file, step)
        if transcript.fault and transcript.fault.machine_fault:
            raise IncompleteError(f"{file.path} could not be run: {transcript.fault.message}")
        if not (transcript.fault or transcript.facts.get("exports")) and (
            idle := _never_called(file)
        ):
            raise UsageError(
                f"{file.path} defines {idle} but never runs it, and exports nothing; "
                "add the call at its end"
            )
        for number in range(1, transcript.facts.get("exports", 0) + 1):
            # The first keeps the bare name, so that it is the same case wherever the script stops.
            case = name if number == 1 else f"{name}[{number}]"
            declarations.append(Declaration(name=case, tags=(RECIPE_TAG,), export=number))
        return Listing(declarations)


def _never_called(file: CaseFile) -> str | None:
    """As in a test pasted without its runner, which would pass for doing nothing."""
    mentions = file.definitions.names.__contains__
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
