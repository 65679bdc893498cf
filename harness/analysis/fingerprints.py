"""The identity of a failure. It is derived whenever it is needed, and never stored."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath

from harness.analysis import error_text
from harness.analysis.error_text import operators_in
from harness.digests import digest
from harness.records import Failure, Outcome, Stage
from harness.tracebacks import frames_of

# Raise it with any change that gives some failure another signature.
ALGORITHM = 1
MUCH_WORSE = 10

_MISMATCH = re.compile(r"(.+?) in output .*? of call \d+( \([^)]*\))?:")
_ERROR_CODE = re.compile(r"(?:error|status)(?: code)?:? 0x:?([0-9a-fA-F]{1,2})\b(?:: (.*))?")
# Native lines that many bugs share.
_VAGUE = re.compile(
    rf"{error_text.CLOSING.pattern}|.*(?:Propagating input shapes|Runtime creation|Setting up the"
    r" runtime|XNN Runtime invoke|XNNCompiler::compileModel) failed"
)
_ABORTING = re.compile(r"^\s*what\(\):\s*(.+)|^.*: (Assertion .* failed)", re.M)
# Their text is the same wherever they are raised.
_GENERIC_ERRORS = ("IndexError", "KeyError", "StopIteration", "ZeroDivisionError")
_ENDINGS = ("Timeout", "MemoryLimit")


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

    @property
    def fingerprint(self) -> str:
        return _hash(self.stage, self.kind, self.message, self.operator, self.scope)


def stage_family(stage: Stage) -> Stage:
    """Old runtimes load a method lazily, so `load` and `run` trade places between releases."""
    return Stage.RUN if stage == Stage.LOAD else stage


def signature(outcome: Outcome) -> Signature | None:
    return signature_of(outcome.failure, outcome.stage, outcome.case) if outcome.failure else None


def fingerprint(outcome: Outcome) -> str | None:
    """Twelve hex digits."""
    found = signature(outcome)
    return found.fingerprint if found else None


def same_failure(before: Outcome, after: Outcome) -> bool:
    """One fingerprint, and `after` is not a much worse result."""
    found = signature(before)
    if found is None or found != signature(after):
        return False
    return not (
        is_measured(found) and much_worse(before.metrics.max_error, after.metrics.max_error)
    )


def is_measured(found: Signature) -> bool:
    """Whether the outcome's `max_error` says how bad the failure is."""
    return found.kind == "Mismatch" and found.message.startswith("wrong values")


def much_worse(was: float | None, now: float | None) -> bool:
    return bool(was and now and now > MUCH_WORSE * was)


@lru_cache(maxsize=4096)
def signature_of(failure: Failure, stage: Stage = Stage.SETUP, case: str = "") -> Signature:
    stage = stage_family(stage)
    raw, message, operator, identified = _words(failure, stage)
    if not (identified or operator):
        operator = failure.operator
    scope = "" if identified or operator else case.partition("[")[0]
    # A bad address gives either signal, depending on what happens to be mapped there.
    kind = "SIGSEGV" if failure.kind == "SIGBUS" else failure.kind
    return Signature(stage, kind, error_text.normalize(message), operator, scope, raw)


def _words(failure: Failure, stage: Stage) -> tuple[str, str, str, bool]:
    """Text to show, text to compare, the operator in it, and whether that singles out a bug."""
    first = error_text.headline(failure.message)
    if failure.kind == "Mismatch":
        found = _MISMATCH.match(first)
        return first, "".join(found.groups("")) if found else first, "", False
    if failure.kind == "SIGABRT" and (last := _abort_reason(failure.log)):
        return last, last, operators_in(last), True
    if failure.kind in _ENDINGS or re.fullmatch("SIG[A-Z0-9]+", failure.kind):
        return first, "", "", False
    if failure.kind == "Exit":
        return first, first, "", False
    if stage == Stage.RUN and (code := _ERROR_CODE.search(first)):
        return _runtime_error(f"error 0x{int(code[1], 16):02x}", code[2] or "", failure.log)
    if failure.kind in _GENERIC_ERRORS or not first or "'NoneType'" in first:
        return _generic_error(first, failure)
    return first, first, operators_in(first), True


def _runtime_error(code: str, quoted: str, log: str) -> tuple[str, str, str, bool]:
    """The exception is only a code. New runtimes quote their log after it."""
    lines = [text for _, text in error_text.native_lines(log)]
    lines = lines or list(filter(error_text.is_about_failure, quoted.split("; ")))
    text = f"{code}: {lines[0]}" if lines else code
    operator = operators_in(lines[0]) or operators_in(lines[-1]) if lines else ""
    shown = text if not operator or operators_in(text) else f"{text} in {operator}"
    return shown, text, operator, bool(lines) and not _VAGUE.match(lines[0])


def _abort_reason(log: str) -> str:
    for file, text in error_text.native_lines(log)[-1:]:
        if "assert failed" in text:
            # Kernels share their checks, and an abort does not name the operator.
            return f"{text} [in {file}]" if file.startswith("op_") else text
    return "".join([("",), *_ABORTING.findall(log)][-1])


def _generic_error(first: str, failure: Failure) -> tuple[str, str, str, bool]:
    operator = operators_in(first)
    frames = frames_of(failure.traceback, failure.kind)
    if not (frames and frames[-1].package):
        return first, first, operator, False
    # Code moves between files and functions far more often than between packages.
    package = ".".join(PurePosixPath(frames[-1].file.rpartition("-packages/")[2]).parent.parts[:3])
    text = f"{first} [at {frames[-1].expression} in {package}]".lstrip()
    return text, text, operator, True


@lru_cache(maxsize=4096)
def _hash(*parts: str) -> str:
    return digest(ALGORITHM, *parts)[:12]
