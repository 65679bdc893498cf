"""Lists a file's cases on one stack. Only generated files and scripts need the stack for that."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.digests import digest
from harness.errors import IncompleteError
from harness.files import write_atomically
from harness.records import Stack
from harness.runner.client.messages import Step, Transcript
from harness.runner.collect.casefile import CaseFile, Declaration
from harness.runner.collect.cell import probe_digest, unmet_need
from harness.runner.collect.flows import SCRIPT

# On a case that was taken from a script's export.
RECIPE_TAG = "harness-recipe"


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
        """Only for `--flow`, which replays each export as a case."""
        transcript = self._perform(file, file.script_step("count_exports"))
        if transcript.fault and transcript.fault.machine_fault:
            raise IncompleteError(f"{file.path} could not be run: {transcript.fault.message}")
        name, declarations = file.path.stem, own_run(file).declarations
        for number in range(1, transcript.facts.get("exports", 0) + 1):
            # The first keeps the bare name, so that it is the same case wherever the script stops.
            case = name if number == 1 else f"{name}[{number}]"
            declarations.append(Declaration(name=case, tags=(RECIPE_TAG,), export=number))
        return Listing(declarations)


def own_run(script: CaseFile) -> Listing:
    return Listing([Declaration(name=script.path.stem, flows=(SCRIPT.name,))])


def _stand_in(file: CaseFile) -> Listing:
    """For a file that cannot be imported: cells that will say why."""
    if file.kind == "script":
        return own_run(file)
    return Listing(file.declarations or [Declaration(name=file.path.stem)])
