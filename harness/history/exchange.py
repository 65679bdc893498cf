"""The history as JSON lines. docs/history.md describes the format."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from harness.analysis import Bisection
from harness.errors import UsageError
from harness.files import spooling
from harness.history.store import History
from harness.history.writer import HistoryWriter
from harness.records import CaseInfo, Failure, Outcome, PlannedJob, Record, Run, Stack, Status

VERSION = 1
SUFFIXES = (".jsonl", ".jsonl.gz")
_TAG = "export-harness-history"
_LONGEST_LINE = 32 * 2**20
_LONGEST_HEADER = 100
_T = TypeVar("_T")


class _HeaderLine(Record, frozen=True, tag=_TAG):
    version: int


class _EndLine(Record, frozen=True, tag="end"):
    records: int


class _StackLine(Record, frozen=True, tag="stack"):
    stack: Stack


class _CaseLine(Record, frozen=True, tag="case"):
    n: int
    info: CaseInfo
    source: int


class _TextLine(Record, frozen=True, tag="text"):
    n: int
    text: str


class _FailureFields(Failure, frozen=True, kw_only=True):
    traceback: int  # type: ignore[assignment]
    log: int  # type: ignore[assignment]


class _OutcomeLine(Outcome, frozen=True, kw_only=True, tag="outcome"):
    """An outcome that refers to earlier lines for what many outcomes share."""

    id: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
    created: Annotated[datetime, Meta(tz=True)]
    stack: str  # type: ignore[assignment]
    info: int  # type: ignore[assignment]
    failure: _FailureFields | None = None


class _RunLine(Record, frozen=True, tag="run"):
    run: Run


class _BisectionLine(Record, frozen=True, tag="bisection"):
    bisection: Bisection


class _JobLine(Record, frozen=True, tag="job"):
    job: PlannedJob


_decode = msgspec.json.Decoder(
    _HeaderLine
    | _EndLine
    | _StackLine
    | _CaseLine
    | _TextLine
    | _OutcomeLine
    | _RunLine
    | _BisectionLine
    | _JobLine
).decode
_WITHOUT_FAILURE = frozenset({Status.PASSED, Status.LOWERED, Status.SKIPPED})


@dataclass
class ImportCount:
    outcomes: int = 0
    new: int = 0


def export_history(
    history: History, file: Path, stacks: Sequence[Stack] | None = None, local: bool = False
) -> int:
    """Write the file whole or not at all, and give the number of outcomes in it."""
    encode = msgspec.json.Encoder().encode
    records = outcomes = 0
    with spooling(file) as stream, _packed(stream, file) as out:
        out.write(encode(_HeaderLine(VERSION)) + b"\n")
        for line in _lines(history, stacks, local):
            out.write(encode(line) + b"\n")
            records += 1
            outcomes += isinstance(line, _OutcomeLine)
        out.write(encode(_EndLine(records)) + b"\n")
    return outcomes


def import_history(history: History, file: Path) -> ImportCount:
    """Merge all of the file, or none of it."""
    try:
        with _open(file) as stream, history.writing(imported=True) as writer:
            importer = _Importer(writer)
            importer.read(iter(lambda: stream.readline(_LONGEST_LINE), b""))
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, UsageError) as error:
        raise UsageError(f"{file} was not imported: {error}") from error
    return ImportCount(importer.outcomes, writer.new_outcomes)


def is_export(file: Path) -> bool:
    """By its name, or by its first line."""
    if file.name.endswith(SUFFIXES):
        return True
    try:
        with _open(file) as stream:
            return _TAG.encode() in stream.readline(_LONGEST_HEADER)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return False


def _open(file: Path) -> Any:
    return gzip.open(file) if file.suffix == ".gz" else file.open("rb")


def _packed(stream: IO[bytes], file: Path) -> Any:
    return gzip.open(stream, "wb", compresslevel=6) if file.suffix == ".gz" else nullcontext(stream)


def _lines(history: History, chosen: Sequence[Stack] | None, local: bool) -> Iterator[Record]:
    numbers = _Numbers()
    for stack in history.stacks() if chosen is None else chosen:
        outcomes, runs = history.outcomes(stack, local=local), history.runs(stack, local=local)
        if outcomes or runs or not local:
            yield _StackLine(stack)
        yield from map(_RunLine, runs)
        for outcome in outcomes:
            line = numbers.line(outcome)
            yield from numbers.definitions
            numbers.definitions.clear()
            yield line
    for bisection in history.bisections(local=local):
        if chosen is None or any(stack.key == bisection.after.key for stack in chosen):
            yield _BisectionLine(bisection)
    if chosen is None:
        yield from map(_JobLine, history.jobs(local=local))


class _Numbers:
    """Numbers each case and text at its first use."""

    def __init__(self) -> None:
        self.definitions: list[Record] = []
        self._texts: dict[str, int] = {}
        self._cases: dict[tuple[bytes, int], int] = {}

    def line(self, outcome: Outcome) -> _OutcomeLine:
        fields = asdict(outcome)
        fields.update(stack=outcome.stack.key, info=self._case(outcome.info))
        if failure := outcome.failure:
            facts = asdict(failure)
            facts.update(traceback=self._text(failure.traceback), log=self._text(failure.log))
            fields["failure"] = _FailureFields(**facts)
        return _OutcomeLine(**fields)

    def _case(self, info: CaseInfo) -> int:
        bare, source = replace(info, source=""), self._text(info.source)
        if (key := (msgspec.json.encode(bare), source)) not in self._cases:
            self._cases[key] = len(self._cases)
            self.definitions.append(_CaseLine(self._cases[key], bare, source))
        return self._cases[key]

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self.definitions.append(_TextLine(self._texts[text], text))
        return self._texts[text]


class _Importer:
    def __init__(self, writer: HistoryWriter) -> None:
        self.outcomes = 0
        self._writer = writer
        self._stacks: dict[str, Stack] = {}
        self._cases: dict[int, CaseInfo] = {}
        self._texts: dict[int, str] = {}
        # Since the header. None outside an export: a file may hold several, end to end.
        self._records: int | None = None

    def read(self, lines: Iterable[bytes]) -> None:
        started = False
        for number, line in enumerate(lines, 1):
            if self._records is None:
                line = line.removeprefix(codecs.BOM_UTF8)
            if line.isspace():
                continue
            try:
                self._take(_decode(line))
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                raise ValueError(f"line {number}: {self._problem(line, error)}") from error
            started = True
        if not started or self._records is not None:
            raise ValueError("it is truncated: the end line is missing")

    def _problem(self, line: bytes, error: Exception) -> str:
        if len(line) >= _LONGEST_LINE:
            return f"it is longer than {_LONGEST_LINE >> 20} MiB"
        if not isinstance(error, msgspec.DecodeError):
            return str(error)
        if self._records is None:
            return "it is truncated, or not an exported history"
        return str(error) if line.endswith(b"\n") else "it is truncated"

    def _take(self, line: Record) -> None:
        if self._records is None:
            return self._begin(line)
        self._records += 1
        match line:
            case _OutcomeLine():
                self._take_outcome(line)
            case _TextLine():
                self._texts[line.n] = line.text
            case _CaseLine():
                self._cases[line.n] = replace(line.info, source=_defined(self._texts, line.source))
            case _StackLine():
                self._stacks[line.stack.key] = line.stack
                self._writer.add_stack(line.stack)
            case _RunLine():
                self._writer.add_run(line.run)
            case _BisectionLine():
                self._writer.add_bisection(line.bisection)
            case _JobLine():
                self._writer.add_job(line.job)
            case _EndLine() if line.records == self._records - 1:
                self._records = None
            case _:
                raise ValueError("lines before it are missing or repeated; is it truncated?")
        return None

    def _begin(self, line: Record) -> None:
        if not isinstance(line, _HeaderLine):
            raise ValueError("the header is missing")
        if line.version > VERSION:
            raise ValueError(f"version {line.version} is from a newer harness; upgrade to read it")
        self._records, self._stacks, self._cases, self._texts = 0, {}, {}, {}

    def _take_outcome(self, line: _OutcomeLine) -> None:
        if (line.failure is None) != (line.status in _WITHOUT_FAILURE):
            raise ValueError(f"its `failure` does not go with the status {line.status}")
        # A plain `Failure`, which is stored as the same text as one that never left this machine.
        failure = line.failure and replace(
            Failure(**asdict(line.failure)),
            traceback=_defined(self._texts, line.failure.traceback),
            log=_defined(self._texts, line.failure.log),
        )
        stack, info = _defined(self._stacks, line.stack), _defined(self._cases, line.info)
        self._writer.add_outcome(replace(line, stack=stack, info=info, failure=failure))
        self.outcomes += 1


def _defined(definitions: dict[Any, _T], reference: object) -> _T:
    try:
        return definitions[reference]
    except KeyError:
        raise ValueError(f"it refers to {reference!r}, which no earlier line defines") from None
