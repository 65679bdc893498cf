"""Writes failures into known.toml, leaving what is there as it is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec.structs import asdict, replace

from harness.analysis.error_text import OPERATOR
from harness.analysis.extents import Extent
from harness.analysis.fingerprints import signature
from harness.analysis.known import FORMAT, KnownFailure, KnownOutput, read_entries
from harness.analysis.lanes import public_version
from harness.files import replacing
from harness.packages import CORE
from harness.records import Outcome, Stack, WrongOutput

_LINE_WIDTH = 100
_NEW_FILE = f"# Accepted failures. `harness accept` adds to this file.\nversion = {FORMAT}\n"


@dataclass(frozen=True)
class Accepted:
    """A failure that is to be written into known.toml."""

    outcome: Outcome
    # The first later stack on which the cell is known not to fail in this way.
    fixed_on: Stack | None = None


def versions_of(stack: Stack) -> dict[str, Any]:
    found = {name: public_version(stack.versions.get(name)) for name in CORE}
    return {name: version for name, version in found.items() if version}


def is_later(stack: Stack, than: Stack) -> bool:
    """No package under test is older, and one is newer."""
    new, old = versions_of(stack), versions_of(than)
    return new != old and new.keys() == old.keys() and all(new[n] >= old[n] for n in new)


def entries_for(
    failures: Iterable[Accepted], issue: str = "", reason: str = ""
) -> list[KnownFailure]:
    """As few entries as cover these cells, and no others."""
    flows: dict[tuple[KnownFailure, str, str], set[str]] = defaultdict(set)
    for accepted in failures:
        outcome, found = accepted.outcome, signature(accepted.outcome)
        assert found is not None
        extent = Extent.of(outcome)
        entry = KnownFailure(
            reason=reason,
            issue=issue or outcome.info.issue,
            versions=_range(outcome.stack, accepted.fixed_on),
            stage=found.stage,
            error=found.kind,
            message=found.message,
            raised_at=extent.raised_at,
            call=extent.call,
            max_error=None if extent.outputs else _rounded_up(extent.max_error),
            outputs=tuple(map(_known_output, extent.outputs)),
            cases=("",),
        )
        flows[entry, found.operator, outcome.case].add(outcome.flow)
    cases: dict[KnownFailure, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (entry, operator, case), own in sorted(flows.items(), key=lambda item: item[0][1:]):
        # Where the message does not name it, another operator is another bug with its own link.
        apart = ("" if OPERATOR in entry.message else operator,)
        cases[replace(entry, flows=tuple(sorted(own)), cases=apart)][operator].append(case)
    return [
        replace(
            entry,
            cases=tuple(names.get("", ())),
            operators={operator: tuple(some) for operator, some in names.items() if operator},
        )
        for entry, names in cases.items()
    ]


def write_entries(file: Path, entries: Sequence[KnownFailure]) -> None:
    """Each joins an entry that differs in its cases alone, if there is one."""
    present = list(read_entries(file)) if file.exists() else []
    old = file.read_bytes().decode("utf-8-sig") if file.exists() else _NEW_FILE
    document = tomlkit.parse(old.replace("\r\n", "\n").replace("\r", "\n"))
    added = []
    for entry in entries:
        index = next((i for i, other in enumerate(present) if _can_join(entry, other)), None)
        if index is None:
            added.append(_table(entry))
        else:
            _add_cases(document["failure"][index], entry)
    if isinstance(document.get("failure"), tomlkit.items.Array):
        document["failure"].extend(table.unwrap() for table in added)
        added = []
    # As text, so that a comment at the end of the file stays with what it follows.
    parts = [tomlkit.dumps(document), *(tomlkit.dumps({"failure": [table]}) for table in added)]
    text = "\n\n".join(part.strip("\n") for part in parts).lstrip("\n") + "\n"
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8", newline="\r\n" if "\r\n" in old else "\n")


def _range(first: Stack, fixed_on: Stack | None) -> str:
    low, high = versions_of(first), versions_of(fixed_on) if fixed_on else {}
    moved = next((name for name in high if high[name] > low[name]), None)
    return ", ".join(
        f"{name}>={version}" + (f",<{high[name]}" if name == moved else "")
        for name, version in low.items()
    )


def _known_output(wrong: WrongOutput) -> KnownOutput:
    return KnownOutput(**asdict(replace(wrong, max_error=_rounded_up(wrong.max_error))))


def _rounded_up(error: float | None) -> float | None:
    """To two digits."""
    return float(Context(2, ROUND_CEILING).create_decimal(str(error))) if error else None


def _can_join(new: KnownFailure, old: KnownFailure) -> bool:
    same: tuple[str, ...] = ("versions", "platforms", "stage", "error", "message")
    same += ("raised_at", "call", "max_error", "outputs")
    return (
        all(getattr(new, name) == getattr(old, name) for name in same)
        and set(new.flows) == set(old.flows)
        and new.issue in ("", old.issue)
        and new.reason in ("", old.reason)
        and (OPERATOR in new.message or new.operators.keys() == old.operators.keys())
    )


def _table(entry: KnownFailure) -> Any:
    table = tomlkit.table()
    fields = msgspec.to_builtins(entry)
    lists = ("outputs", "cases", "operators")
    table.update({key: value for key, value in fields.items() if key not in lists})
    if entry.outputs:
        table["outputs"] = outputs = tomlkit.array()
        outputs.extend(fields["outputs"])
        outputs.multiline(len(outputs) > 1)
    _add_cases(table, entry)
    return table


def _add_cases(table: Any, entry: KnownFailure) -> None:
    if entry.cases:
        _extend(table, {"cases": entry.cases})
    if entry.operators:
        if "operators" not in table:
            table["operators"] = tomlkit.table()
        _extend(table["operators"], entry.operators)


def _extend(table: Any, lists: Mapping[str, Sequence[str]]) -> None:
    for key, names in lists.items():
        if key in table:
            table[key].extend([name for name in names if name not in table[key]])
        else:
            table[key] = list(names)
        if (
            len(key) + len(table[key].as_string()) > _LINE_WIDTH
            and "\n" not in table[key].as_string()
        ):
            table[key].multiline(True)
