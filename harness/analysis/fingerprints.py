"""The identity of a failure. It is derived whenever it is needed, and never stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis import error_text
from harness.analysis.error_text import operators_in
from harness.digests import digest
from harness.records import Failure, Outcome, Stage
from harness.tracebacks import frames_of

# Raise it with any change that gives some failure another signature.
ALGORITHM = 1
WRONG_VALUES = "wrong values"

_MISMATCH = re.compile(r"(.+?) in output .*? of call \d+( \([^)]*\))?:")
_NOT_FINITE = re.compile("^misplaced NaN or infinity")
_ERROR_CODE = re.compile(r"(?:error|status)(?: code)?:? 0x:?([0-9a-fA-F]{1,2})\b(?:: (.*))?")
# Native lines that many bugs share.
_VAGUE = re.compile(
    rf"{error_text.CLOSING.pattern}|.*(?:Propagating input shapes|Runtime creation|Setting up the"
    r" runtime|XNN Runtime invoke|XNNCompiler::compileModel) failed"
)
_ABORTING = re.compile(r"^\s*what\(\):\s*(.+)|^.*: (Assertion .* failed)", re.M)
# Their text is the same wherever they are raised.
_GENERIC_ERRORS = ("IndexError", "KeyError", "StopIteration", "ZeroDivisionError")


@dataclass(frozen=True)
class Signature:
    """What identifies a failure, in readable form. Its hash is the fingerprint."""

    stage: Stage
    kind: str
    message: str
    operator: str
    # The case's name without its variant, where nothing else tells two bugs apart.
    scope: str
    # `message` before it was normalized.
    raw: str = field(compare=False)
    # `message` is an exception's text and no more, so other code may raise the same.
    is_only_text: bool = field(compare=False)
    # `operator` is the first whose result diverges.
    is_located: bool = field(compare=False)

    @property
    def fingerprint(self) -> str:
        # Whether wrong values end as NaN depends on the operators that follow.
        message = _NOT_FINITE.sub(WRONG_VALUES, self.message) if self.is_located else self.message
        return _hash(self.stage, self.kind, message, self.operator, self.scope)


def stage_family(stage: Stage) -> Stage:
    """Old runtimes load a method lazily, so `load` and `run` trade places between releases."""
    return Stage.RUN if stage == Stage.LOAD else stage


def signature(outcome: Outcome) -> Signature | None:
    return signature_of(outcome.failure, outcome.stage, outcome.case) if outcome.failure else None


def fingerprint(outcome: Outcome) -> str | None:
    """Twelve hex digits."""
    found = signature(outcome)
    return found.fingerprint if found else None


def same_cause(one: Outcome, other: Outcome) -> bool:
    """Whether both fail, and have one fingerprint as far as both know where results diverge."""
    if not (one.failure and other.failure):
        return False
    if not (one.failure.diverges_at and other.failure.diverges_at):
        one, other = unlocated(one), unlocated(other)
    return fingerprint(one) == fingerprint(other)


def unlocated(outcome: Outcome) -> Outcome:
    """The outcome as it is stored when the first diverging operator is not known."""
    if not (outcome.failure and outcome.failure.diverges_at):
        return outcome
    return replace(outcome, failure=replace(outcome.failure, diverges_at=""))


def all_located(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Each that lacks its diverging operator takes that of the same failure of its cell."""
    found = {
        (one.cell, fingerprint(unlocated(one))): one.failure.diverges_at
        for one in outcomes
        if one.failure and one.failure.diverges_at
    }

    def located(one: Outcome) -> Outcome:
        if one.failure is None or one.failure.diverges_at:
            return one
        operator = found.get((one.cell, fingerprint(one)), "")
        return replace(one, failure=replace(one.failure, diverges_at=operator))

    return list(map(located, outcomes))


class _Words(NamedTuple):
    shown: str
    compared: str
    operator: str = ""
    # They single out a bug, without the program's operators or the case's name.
    are_specific: bool = False
    is_only_text: bool = False


@lru_cache(maxsize=4096)
def signature_of(failure: Failure, stage: Stage = Stage.SETUP, case: str = "") -> Signature:
    stage = stage_family(stage)
    words = _words(failure, stage)
    operator = words.operator or ("" if words.are_specific else failure.operator)
    return Signature(
        stage=stage,
        # A bad address gives either signal, depending on what happens to be mapped there.
        kind="SIGSEGV" if failure.kind == "SIGBUS" else failure.kind,
        message=error_text.normalize(words.compared),
        operator=operator,
        scope="" if words.are_specific or operator else case.partition("[")[0],
        raw=words.shown,
        is_only_text=words.is_only_text,
        is_located=failure.kind == "Mismatch" and bool(failure.diverges_at),
    )


def is_ending(failure: Failure) -> bool:
    """The process was stopped, by a signal or a limit, rather than by an exception."""
    return bool(re.fullmatch("SIG[A-Z0-9]+|Timeout|MemoryLimit", failure.kind))


def _words(failure: Failure, stage: Stage) -> _Words:
    first = error_text.headline(failure.message)
    if failure.kind == "Mismatch":
        found = _MISMATCH.match(first)
        return _Words(first, "".join(found.groups("")) if found else first, failure.diverges_at)
    if failure.kind == "SIGABRT" and (last := _abort_reason(failure.log)):
        return _Words(last, last, operators_in(last), are_specific=True)
    if is_ending(failure):
        return _Words(first, "")
    if failure.kind == "Exit":
        return _Words(first, first)
    if stage == Stage.RUN and (code := _ERROR_CODE.search(first)):
        return _runtime_error(f"error 0x{int(code[1], 16):02x}", code[2] or "", failure.log)
    if failure.kind in _GENERIC_ERRORS or not first or "'NoneType'" in first:
        return _generic_error(first, failure)
    return _Words(first, first, operators_in(first), are_specific=True, is_only_text=True)


def _runtime_error(code: str, quoted: str, log: str) -> _Words:
    """The exception is only a code. New runtimes quote their log after it."""
    lines = [text for _, text in error_text.native_lines(log)]
    lines = lines or list(filter(error_text.is_about_failure, quoted.split("; ")))
    text = f"{code}: {lines[0]}" if lines else code
    operator = operators_in(lines[0]) or operators_in(lines[-1]) if lines else ""
    shown = text if not operator or operators_in(text) else f"{text} in {operator}"
    return _Words(shown, text, operator, are_specific=bool(lines) and not _VAGUE.match(lines[0]))


def _abort_reason(log: str) -> str:
    for file, text in error_text.native_lines(log)[-1:]:
        if "assert failed" in text:
            # Kernels share their checks, and an abort does not name the operator.
            return f"{text} [in {file}]" if file.startswith("op_") else text
    return "".join([("",), *_ABORTING.findall(log)][-1])


def _generic_error(first: str, failure: Failure) -> _Words:
    operator = operators_in(first)
    frames = frames_of(failure.traceback, failure.kind, failure.message)
    if not (frames and frames[-1].package):
        return _Words(first, first, operator, is_only_text=True)
    # Code moves between files and functions far more often than between packages.
    package = ".".join(PurePosixPath(frames[-1].file.rpartition("-packages/")[2]).parent.parts[:3])
    text = f"{first} [at {frames[-1].expression} in {package}]".lstrip()
    return _Words(text, text, operator, are_specific=True)


@lru_cache(maxsize=4096)
def _hash(*parts: str) -> str:
    return digest(ALGORITHM, *parts)[:12]
