"""Turns a task's transcript into an outcome: a status, a blame, and text fit to publish."""

import re
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from harness import tracebacks
from harness.records import Failure, Metrics, Outcome, Stage, Status
from harness.redaction import redact
from harness.runner.client.messages import Fault, Transcript
from harness.runner.collect.cell import CellPlan
from harness.runner.execution import script_verdicts
from harness.runner.execution.live_stack import LiveStack
from harness.runner.execution.reuse import reuse_key

_EDITED = "the case changed while it was compared with its stored outcome; run it again"
_CASES_OWN_STAGES = (Stage.SETUP, Stage.BUILD, Stage.EAGER)
_OUT_OF_MEMORY = re.compile(r"can't allocate memory|std::bad_alloc|Cannot allocate memory")
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
# Tools report a failed write in many ways, so a failure with less than this free is the disk's.
_LEAST_FREE_BYTES = 4 * 2**20
# The probe sends several times as much, so that its own cuts fall in what is dropped here.
_LONGEST_LOG, _LONGEST_TEXT = 16 * 1024, 64_000


def outcome_of(
    cell: CellPlan, transcript: Transcript, live: LiveStack, unedited_since: datetime | None = None
) -> Outcome:
    """It can be reused if `unedited_since` is given, and none of its files is newer than that."""
    if cell.file.kind == "script":
        transcript = script_verdicts.interpreted(transcript, cell.file, cell.flow.ref is None)
    status, stage, fault = _verdict(cell, transcript, live.probe)
    facts, info = transcript.facts, cell.info(transcript)
    seconds = {name: round(spent, 4) for name, spent in transcript.seconds.items()}
    notes = (
        _publishable(note, cell, live) for note in [*transcript.notes, transcript.missing] if note
    )
    files = [*cell.file.code.files, *cell.flow.code.files]
    files += [cell.file.path.parent / name for name in info.files]
    keeps_key = _keeps_key(status, fault, files, unedited_since)
    return Outcome(
        id=uuid.uuid4().hex,
        created=datetime.now(UTC),
        case=cell.case,
        flow=cell.flow.name,
        stack=live.stack,
        info=info,
        status=status,
        stage=stage,
        failure=_failure(cell, fault, transcript, live) if fault else None,
        metrics=msgspec.convert(facts | {"seconds": seconds}, Metrics),
        notes=tuple(dict.fromkeys(notes)),
        vacuous=facts.get("vacuous", False),
        extra_versions=cell.layer.versions if cell.layer else {},
        seed=facts.get("seed", 0),
        inputs_digest=facts.get("inputs_digest", ""),
        weights_digest=facts.get("weights_digest", ""),
        reuse_key=reuse_key(cell, transcript) if keeps_key else None,
        fresh=transcript.fresh,
    )


def _verdict(
    cell: CellPlan, transcript: Transcript, scratch: str | None
) -> tuple[Status, Stage, Fault | None]:
    stage = Stage(transcript.stage)
    fault = transcript.fault and _with_machine_causes(transcript.fault, transcript.log, scratch)
    if fault and fault.machine_fault:
        return Status.ERROR, stage, fault
    if transcript.missing:
        return Status.SKIPPED, Stage.SETUP, None
    # With a value, it is the interpreter's exit that went wrong.
    in_script = stage is Stage.SETUP or (cell.flow.ref is None and transcript.value)
    if cell.file.kind == "script" and in_script and fault and not fault.case_fault:
        return script_verdicts.blame(fault)
    if transcript.value == "known" and not fault:
        return Status.ERROR, stage, Fault(kind="Edited", message=_EDITED, machine_fault=True)
    if fault is None:
        return Status(transcript.value), stage, None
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


def _keeps_key(
    status: Status, fault: Fault | None, files: list[Path], unedited_since: datetime | None
) -> bool:
    if fault and (fault.machine_fault or fault.kind in ("Timeout", "MemoryLimit")):
        return False
    # An error without a key is read as the machine's, so the case's own errors keep theirs.
    if status is Status.ERROR:
        return True
    return unedited_since is not None and not any(
        path.is_file() and path.stat().st_ctime > unedited_since.timestamp() for path in files
    )


def _failure(cell: CellPlan, fault: Fault, transcript: Transcript, live: LiveStack) -> Failure:
    remedies = transcript.facts.get("remedies", {}).items()
    texts = {
        "message": fault.message,
        "traceback": fault.traceback,
        "log": transcript.log,
        "user_line": _user_line(cell, fault, transcript),
        "remedy": next((text for found, text in remedies if re.search(found, fault.message)), ""),
    }
    published = {name: _publishable(text, cell, live) for name, text in texts.items()}
    published["log"] = published["log"][-_LONGEST_LOG:]
    return msgspec.convert(transcript.facts | published | {"kind": fault.kind}, Failure)


def _user_line(cell: CellPlan, fault: Fault, transcript: Transcript) -> str:
    own = {str(cell.file.path), *transcript.read}
    frames = [frame for frame in tracebacks.frames(fault.traceback) if frame.file in own]
    place = (frames[-1].file, frames[-1].line) if frames else transcript.facts.get("call_site")
    if not place:
        return ""
    # A dump after a signal quotes no source.
    path, number = Path(place[0]), place[1]
    lines = path.read_bytes().splitlines() if path.is_file() else []
    if path == cell.file.path:
        lines = [line.encode() for line in cell.file.lines]
    line = lines[number - 1].decode(errors="replace") if 0 < number <= len(lines) else ""
    return f"{path}:{number}: {line.strip()}"


def _publishable(text: str, cell: CellPlan, live: LiveStack) -> str:
    """Redacted and only then cut, since a cut can leave a piece of a secret too short to know."""
    text = redact(live.shorten_paths(text).replace("\0", "\\0"), cell.declaration.env)
    if len(text) > _LONGEST_TEXT:
        return f"{text[: _LONGEST_TEXT // 2]}\n[...]\n{text[-_LONGEST_TEXT // 2 :]}"
    return text
