"""Turns a probe's raw report into an outcome: a status, a blame, and text fit to publish."""

import re
import shutil
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from harness.project import BUILTIN
from harness.records import Failure, Metrics, Outcome, Stack, Stage, Status, WrongOutput
from harness.redaction import redact
from harness.runner import script_verdicts
from harness.runner.cell import Cell
from harness.runner.probe import PROBE
from harness.runner.tasks import Fault, Report

_CASES_OWN_STAGES = (Stage.SETUP, Stage.BUILD, Stage.EAGER)
_OUT_OF_MEMORY = re.compile(r"can't allocate memory|std::bad_alloc|Cannot allocate memory")
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
# Tools report a failed write in many ways, so a failure with less than this free is the disk's.
_LEAST_FREE_BYTES = 4 * 2**20
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_STANDARD_LIBRARY = re.compile(r"""(?:/[^\s"'/]+)*/lib/(python3\.\d+)/""")


@dataclass(frozen=True)
class Context:
    """What an outcome records besides the report."""

    stack: Stack
    reuse_key: str
    extra_versions: dict[str, str]
    # Nothing that the cell read may have changed after this time, in seconds since the epoch.
    planned: float
    # Folders whose paths mean nothing to a reader, and what stands in for each.
    folders: dict[str, str]
    scratch: str | None = None
    can_be_reused: bool = True


def outcome_of(cell: Cell, report: Report, context: Context) -> Outcome:
    status, stage, fault = _verdict(cell, report, context)
    read = report.inputs
    facts: dict[str, Any] = report.facts
    missing = report.value["missing"] if status is Status.SKIPPED else None
    seconds = {name: round(spent, 4) for name, spent in report.seconds.items()}
    return Outcome(
        id=uuid.uuid4().hex,
        created=datetime.now(UTC),
        case=cell.case,
        flow=cell.flow.name,
        stack=context.stack,
        info=cell.info(read),
        status=status,
        stage=stage,
        failure=_failure(cell, fault, report, context) if fault else None,
        metrics=msgspec.convert(facts | {"seconds": seconds}, Metrics),
        notes=tuple(dict.fromkeys(_publishable(n, context) for n in [*report.notes, missing] if n)),
        vacuous=facts.get("vacuous", False),
        extra_versions=context.extra_versions,
        seed=facts.get("seed", 0),
        inputs_digest=facts.get("inputs_digest", ""),
        weights_digest=facts.get("weights_digest", ""),
        reuse_key=context.reuse_key
        if _may_keep_key(status, fault, [cell.file.path, *read], context)
        else None,
        fresh=report.fresh,
    )


def _verdict(cell: Cell, report: Report, context: Context) -> tuple[Status, Stage, Fault | None]:
    stage = Stage(report.stage)
    fault = report.fault and _with_machine_causes(report.fault, report.log, context.scratch)
    if fault and fault.machine_fault:
        return Status.ERROR, stage, fault
    if isinstance(report.value, dict) and report.value["missing"] and not fault:
        return Status.SKIPPED, Stage.SETUP, None
    if cell.file.kind == "script" and stage is Stage.SETUP and not (fault and fault.case_fault):
        return script_verdicts.judge(fault, own_run=cell.flow.ref is None)
    if fault is None:
        return Status(report.value), stage, None
    if fault.kind == "Timeout":
        return Status.TIMEOUT, stage, fault
    if fault.died or fault.kind in ("Exit", "MemoryLimit"):
        return Status.CRASHED, stage, fault
    # Comparing is the harness's own code: if that raises, nothing is known about the stack.
    unjudged = stage is Stage.COMPARE and fault.kind != "Mismatch"
    if fault.case_fault or stage in _CASES_OWN_STAGES or unjudged:
        return Status.ERROR, stage, fault
    return Status.FAILED, stage, fault


def _with_machine_causes(fault: Fault, log: str, scratch: str | None) -> Fault:
    if fault.kind == "MemoryError" or _OUT_OF_MEMORY.search(fault.message):
        return msgspec.structs.replace(fault, kind="MemoryLimit")
    nearly_full = (
        scratch and Path(scratch).is_dir() and shutil.disk_usage(scratch).free < _LEAST_FREE_BYTES
    )
    if not fault.machine_fault and (nearly_full or _DISK_FULL.search(fault.message + log)):
        message = f"the disk is full ({fault.message})"
        return msgspec.structs.replace(fault, machine_fault=True, message=message)
    return fault


def _may_keep_key(status: Status, fault: Fault | None, files: list[Path], context: Context) -> bool:
    if fault and (fault.machine_fault or fault.kind in ("Timeout", "MemoryLimit")):
        return False
    # An error without a key is read as the machine's, so the case's own errors keep theirs.
    if status is Status.ERROR:
        return True
    edited = any(path.is_file() and path.stat().st_ctime > context.planned for path in files)
    return context.can_be_reused and not edited


def _failure(cell: Cell, fault: Fault, report: Report, context: Context) -> Failure:
    return Failure(
        kind=fault.kind,
        message=_publishable(fault.message, context),
        traceback=_publishable(fault.traceback, context),
        log=_publishable(report.log, context),
        operator=report.facts.get("operator", ""),
        user_line=_publishable(_user_line(cell, fault, report), context),
        wrong_outputs=msgspec.convert(
            report.facts.get("wrong_outputs", ()), tuple[WrongOutput, ...]
        ),
        diverges_at=report.facts.get("diverges_at", ""),
    )


def _user_line(cell: Cell, fault: Fault, report: Report) -> str:
    own = {str(cell.file.path), *(path for path in report.read if path.endswith(".py"))}
    frames = [frame for frame in _FRAME.findall(fault.traceback) if frame[0] in own]
    if not frames:
        return ""
    # A dump after a signal lists the innermost frame first; a traceback lists it last.
    path, number = frames[0 if fault.died else -1]
    lines = Path(path).read_bytes().splitlines() if Path(path).is_file() else []
    line = lines[int(number) - 1].decode(errors="replace") if 0 < int(number) <= len(lines) else ""
    return f"{path}:{number}: {line.strip()}"


def _publishable(text: str, context: Context) -> str:
    folders = {str(PROBE.parent): "harness/", str(BUILTIN / "cases"): "cases/"}
    for folder, short in sorted(
        (context.folders | folders).items(), key=lambda item: -len(item[0])
    ):
        text = text.replace(f"{folder}/", short) if len(folder) > 1 else text
    text = _STANDARD_LIBRARY.sub(r"\1/", text) if "/lib/python3" in text else text
    return redact(text.replace("\0", "\\0"))
