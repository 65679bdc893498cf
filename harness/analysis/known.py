"""known.toml: the failures that are accepted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from harness.analysis.changes import got_past
from harness.analysis.error_text import normalize
from harness.analysis.extents import Extent
from harness.analysis.fingerprints import (
    WRONG_VALUES,
    Signature,
    signature,
    stage_family,
    unlocated,
)
from harness.analysis.old_files import OUTSIDE_PROMISE
from harness.analysis.ranges import VersionRange
from harness.errors import UsageError
from harness.project import Table, case_file, checked, read_toml
from harness.records import Outcome, Stack, Stage, WrongOutput

FILE_NAME = "known.toml"
FORMAT = 1
ANYTHING = "<any>"

_range = cache(VersionRange.parse)
_normalized = cache(normalize)


class KnownOutput(Table, frozen=True, kw_only=True, omit_defaults=True):
    """One output of one call that an entry accepts as wrong."""

    output: str
    call: Annotated[int, Meta(ge=1)]
    problem: str = WRONG_VALUES
    max_error: Annotated[float, Meta(gt=0)] | None = None


class KnownFailure(Table, frozen=True, kw_only=True, omit_defaults=True):
    """One `[[failure]]`. Empty `flows`, `platforms` and `versions` mean all."""

    reason: str = ""
    issue: str = ""
    versions: str = ""
    flows: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    stage: Stage
    error: str
    message: str = ""
    # These four are the failure's `Extent`.
    raised_at: str = ""
    call: Annotated[int, Meta(ge=1)] = 1
    max_error: Annotated[float, Meta(gt=0)] | None = None
    outputs: tuple[KnownOutput, ...] = ()
    # Cases that fail so at any operator; and operator -> the cases that fail so at that one.
    cases: tuple[str, ...] = ()
    operators: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _range(self.versions)
        if not (self.cases or self.operators):
            raise ValueError("an entry needs `cases` or `operators`")

    def __hash__(self) -> int:
        return hash((self.stage, self.error, self.message, self.versions, self.flows))

    def __str__(self) -> str:
        what = self.reason or f"{self.error}: {self.message}".rstrip(": ")
        return f"{what} ({self.issue})" if self.issue else what

    def applies_to(self, outcome: Outcome) -> bool:
        return (
            (not self.flows or outcome.flow in self.flows)
            and (not self.platforms or outcome.stack.platform in self.platforms)
            and _range(self.versions).holds(outcome.stack.versions | outcome.extra_versions)
        )

    def describes(self, found: Signature) -> bool:
        # The entry's words pass through today's algorithm, whichever one wrote them.
        return (stage_family(self.stage), self.error) == (found.stage, found.kind) and bool(
            self.message == found.message
            or _pattern(_normalized(self.message), ANYTHING).fullmatch(found.message)
        )

    def reaches(self, outcome: Outcome) -> bool:
        """Whether the failure stays within the outputs, calls, size and place of the entry."""
        assert outcome.failure is not None
        problems = {wrong.problem for wrong in outcome.failure.wrong_outputs}
        # Without `outputs`, accepting wrong values still does not accept NaN or a wrong shape.
        if not self.outputs and self.message.startswith(WRONG_VALUES) and problems - {WRONG_VALUES}:
            return False
        outputs = tuple(WrongOutput(**asdict(output)) for output in self.outputs)
        return not any(Extent(outputs, self.max_error, self.call, self.raised_at).excess(outcome))


class _File(Table, frozen=True):
    version: int = FORMAT
    failure: tuple[KnownFailure, ...] = ()


@dataclass(frozen=True)
class _IndexedEntry:
    entry: KnownFailure
    # None for any.
    operator: str | None

    def fits_operator(self, outcome: Outcome) -> bool:
        """Entries and outcomes have the first diverging operator only where it was found."""
        assert outcome.failure is not None
        if (
            self.entry.outputs
            and outcome.failure.kind == "Mismatch"
            and not outcome.failure.diverges_at
        ):
            return True
        found = filter(None, map(signature, (outcome, unlocated(outcome))))
        return self.operator is None or any(self.operator == one.operator for one in found)


class KnownFailures:
    """The entries of some known.toml files, indexed by case."""

    def __init__(self, entries: Iterable[KnownFailure] = ()) -> None:
        self.entries: list[KnownFailure] = []
        self._by_name: dict[str, list[_IndexedEntry]] = defaultdict(list)
        self._by_glob: dict[str, list[_IndexedEntry]] = defaultdict(list)
        for entry in entries:
            self.add(entry)

    @classmethod
    def load(cls, *paths: Path) -> Self:
        """Files that do not exist hold no entries."""
        files = [path for path in dict.fromkeys(paths) if path.exists()]
        return cls(entry for file in files for entry in read_entries(file))

    def add(self, entry: KnownFailure) -> None:
        self.entries.append(entry)
        for operator, names in [(None, entry.cases), *entry.operators.items()]:
            for name in names:
                index = self._by_glob if "*" in name else self._by_name
                index[name].append(_IndexedEntry(entry, operator))

    def accepting(self, outcome: Outcome) -> KnownFailure | None:
        """The entry that covers this very failure. None ever covers an `error`."""
        if not (outcome.status.is_failure and (found := signature(outcome))):
            return None
        if OUTSIDE_PROMISE in outcome.info.tags:
            reason = "the file is older than ExecuTorch promises to run"
            return KnownFailure(reason=reason, stage=outcome.stage, error=found.kind, cases=("*",))
        for rule in self._rules(outcome):
            entry = rule.entry
            if entry.describes(found) and rule.fits_operator(outcome) and entry.reaches(outcome):
                return entry
        return None

    def has_cause(self, outcome: Outcome, new_since: Stack | None = None) -> bool:
        """Whether some case is accepted with this fingerprint, here and not yet on `new_since`."""
        found = signature(outcome)
        if found is None or found.scope:
            return False
        operators = {one.operator for one in map(signature, (outcome, unlocated(outcome))) if one}
        return any(
            entry.describes(found)
            and (operators & entry.operators.keys() if found.operator else entry.cases)
            and entry.applies_to(outcome)
            and not (new_since and entry.applies_to(replace(outcome, stack=new_since)))
            for entry in self.entries
        )

    def fixed(self, outcome: Outcome) -> list[KnownFailure]:
        """The entries that expect this cell to fail on this stack, where it now passes."""
        if not outcome.status.is_success:
            return []
        entries = dict.fromkeys(rule.entry for rule in self._rules(outcome))
        return [entry for entry in entries if got_past(outcome, entry.stage)]

    def _rules(self, outcome: Outcome) -> Iterator[_IndexedEntry]:
        rules = list(self._by_name.get(outcome.case, ()))
        for glob, more in self._by_glob.items():
            if _pattern(glob, "*").fullmatch(outcome.case):
                rules += more
        return (rule for rule in rules if rule.entry.applies_to(outcome))


class ProjectFailures:
    """What a project accepts of its stored outcomes. Each known.toml is read once."""

    def __init__(self, root: Path) -> None:
        load = cache(KnownFailures.load)
        self._of_case = cache(lambda path: load(*known_files(path, root)))

    def accepting(self, outcome: Outcome, on: Stack | None = None) -> KnownFailure | None:
        """An outcome may stand for later stacks too, and it is their versions that decide."""
        known = self._of_case(outcome.info.path)
        return known.accepting(replace(outcome, stack=on or outcome.stack))


def read_entries(file: Path) -> tuple[KnownFailure, ...]:
    table = read_toml(file)
    version = table.get("version", FORMAT)
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(f"{file} is from a newer harness (version {version}); upgrade to read it")
    return checked(table, _File, str(file)).failure


def known_files(path: str | Path, root: Path) -> list[Path]:
    """The known.toml files that apply to a case, nearest first.

    They are those in its folder and the parents up to `root`. For a case outside `root`, the
    search stops at a folder named `cases`, and the one in `root` applies as well.
    """
    folders = list(case_file(root, path).parents)
    inside = [folder for folder in folders if folder.is_relative_to(root)]
    top = next((i for i, folder in enumerate(folders) if folder.name == "cases"), 0)
    files = [folder / FILE_NAME for folder in inside or [*folders[: top + 1], root]]
    return [file for file in files if file.is_file()]


@cache
def _pattern(text: str, wildcard: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, text.split(wildcard))))
