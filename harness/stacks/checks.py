"""Asks an interpreter what it holds, and whether torch and executorch import."""

import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from packaging.utils import canonicalize_name

from harness.errors import IncompleteError
from harness.project import PROBE
from harness.records import Failure, Record
from harness.redaction import redact, stack_environment
from harness.stacks.provenance import stamped_hash

# A stack in which one of these does not import is broken.
MODULES = (
    "torch",
    "executorch.exir",
    "executorch.extension.pybindings.portable_lib",
    "executorch.backends.xnnpack.partition.xnnpack_partitioner",
)
# Imported after them. Only a probe finds it by name.
LIBRARY_CHECK = "harness.probe.operator_libraries"
# Whether an interpreter was seen to import all of these, which spares the check a second import.
ImportsWork = Callable[[Path], bool]

_TIMEOUT = 900
_LOG_BYTES = 8000
_NEARLY_FULL = 20 * 10**6
# Only the process itself raises these. Any other signal came from outside.
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)
_MACHINE_FAULT = re.compile(
    r"MemoryError|bad_alloc|(Cannot|can't) allocate memory|failed to map segment|No space left"
    r"|quota exceeded|Too many open files|Input/output error|can't start new thread"
    r"|Resource temporarily unavailable|No usable temporary directory"
)


class Contents(Record, frozen=True):
    python: str
    versions: dict[str, str]
    git_hashes: dict[str, str]


@dataclass(frozen=True)
class _Reply:
    status: int
    answer: dict[str, Any] | None
    log: str


def contents(python: Path) -> Contents:
    reply = _ask(python, "describe")
    if reply.answer is None:
        raise IncompleteError(f"{python} ended with status {reply.status}: {reply.log}")
    versions = {str(canonicalize_name(n)): v for n, v in reply.answer["versions"].items()}
    hashes = {name: stamped_hash(text) for name, text in reply.answer["stamps"].items()}
    return Contents(
        reply.answer["python"],
        dict(sorted(versions.items())),
        {name: git_hash for name, git_hash in hashes.items() if git_hash},
    )


def import_failure(python: Path, imports_work: ImportsWork | None = None) -> Failure | None:
    """Why the stack cannot be imported. Raises IncompleteError if the machine may be the cause."""
    if imports_work and imports_work(python):
        return None
    reply = _ask(python, "check", str(PROBE / "operator_libraries.py"), *MODULES)
    if reply.answer == {}:
        return None
    if reply.answer:
        facts = {key: _portable(text) for key, text in reply.answer.items()}
    elif reply.status >= 0:
        facts = {"kind": "Exit", "message": f"the import ended the process ({reply.status})"}
    elif -reply.status in _CRASHES:
        facts = {"kind": signal.Signals(-reply.status).name, "message": "the import crashed"}
    else:
        raise IncompleteError(f"the import check was killed ({signal.strsignal(-reply.status)})")
    failure = msgspec.convert({**facts, "log": _portable(reply.log)}, Failure)
    if fault := _MACHINE_FAULT.search(f"{failure.traceback}\n{failure.log}"):
        raise IncompleteError(f"this machine could not finish the import check: {fault[0]}")
    return failure


def require_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < _NEARLY_FULL:
        raise IncompleteError(f"the disk that holds {folder} is full")


def _portable(text: str) -> str:
    return redact(re.sub(r"""(?<![^\s'"(])/[^\s'"]*/site-packages/""", "site-packages/", text))


def _ask(python: Path, question: str, *arguments: str) -> _Reply:
    # Passed as text: run as a file, it would put this folder on the stack's import path.
    script = Path(__file__).with_name("inside.py").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
        with log.open("w+b") as output:
            try:
                status = subprocess.run(
                    [python, "-X", "faulthandler", "-c", script, answer, question, *arguments],
                    cwd=scratch,
                    env=stack_environment(python),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_TIMEOUT,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                raise IncompleteError(f"{python} gave no answer in {_TIMEOUT} s") from None
            output.seek(max(0, log.stat().st_size - _LOG_BYTES))
            text = redact(output.read().decode(errors="replace"))
        require_space(Path(scratch))
        try:
            return _Reply(status, msgspec.json.decode(answer.read_bytes()), text)
        except (FileNotFoundError, msgspec.DecodeError):
            return _Reply(status, None, text)
