"""A job's archive is a zip file with what one job added to results/.

That job ran upstream's code, and the one that opens its archive can write to the repository. So no
entry is extracted under its own name, sizes are bounded, and outcomes are parsed and written anew.
"""

import gzip
import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UsageError
from harness.files import replacing
from harness.history import History
from harness.history.exchange import export_history, import_history
from harness.nightly import layout
from harness.nightly.loading import unsaved
from harness.records import PlannedJob

_OUTCOMES = "outcomes.jsonl"
_MOST_FILES = 5_000
_MOST_STACKS = 400
_LARGEST_ARCHIVE = 512 << 20
# GitHub warns of a file over 50 MiB, and refuses the whole push for one over 100.
_LARGEST_FILE = 50 << 20


def pack(results: Path, history: History, archive: Path) -> int:
    """Gives the number of outcomes."""
    with (
        tempfile.TemporaryDirectory(prefix="harness-") as scratch,
        replacing(archive) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        outcomes = export_history(history, Path(scratch, _OUTCOMES), local=True)
        zipped.write(Path(scratch, _OUTCOMES), _OUTCOMES)
        for path in unsaved(results):
            zipped.write(results / path, path)
    return outcomes


class ArchiveReader:
    """Checks jobs' archives, and collects the files that they add to the data branch."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        # Path on the branch -> a file in `scratch`.
        self.files: dict[str, Path] = {}
        self.refusals: list[str] = []
        # Names of the archives that tell of a run.
        self.reported: set[str] = set()

    def open(self, archive: Path) -> None:
        """What is refused is noted, and costs nothing else."""
        try:
            with zipfile.ZipFile(archive) as zipped:
                _check_bounds(zipped.infolist())
                self.files = dict(self._histories(zipped, archive.stem)) | self.files
                mirrored = dict(self._mirrored(zipped, archive.name))
                self.files = layout.without_halves(mirrored) | self.files
        except (
            UsageError,
            ValueError,
            KeyError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            self.refusals.append(f"{archive.name}: {error}".replace(f"{self._scratch}/", ""))

    def add_jobs(self, jobs: list[PlannedJob]) -> None:
        """What the night was meant to run goes to the branch beside what it did."""
        text, database = self._scratch / _OUTCOMES, self._scratch / "jobs.db"
        with History.open(database) as history:
            with history.writing() as writer:
                for job in jobs:
                    writer.add_job(job)
            export_history(history, text)
        path, file = self._history_file(
            layout.plan_folder(jobs[0].created.date()), text.read_bytes()
        )
        self.files[path] = file

    def _mirrored(self, zipped: zipfile.ZipFile, archive: str) -> Iterator[tuple[str, Path]]:
        for entry in zipped.infolist():
            if entry.filename == _OUTCOMES:
                continue
            try:
                if entry.file_size > _LARGEST_FILE:
                    raise ValueError(f"it is over {_LARGEST_FILE >> 20} MiB")
                with zipped.open(entry) as stream:
                    content = stream.read(_LARGEST_FILE)
                layout.check(entry.filename, content)
            except ValueError as error:
                self.refusals.append(f"{archive}: {entry.filename}: {error}")
            else:
                yield entry.filename, self._stored(content)

    def _histories(self, zipped: zipfile.ZipFile, job: str) -> Iterator[tuple[str, Path]]:
        """One file for each stack, named by its contents so that saving twice adds nothing."""
        text, database = self._scratch / _OUTCOMES, self._scratch / "archive.db"
        with zipped.open(_OUTCOMES) as source, text.open("wb") as target:
            shutil.copyfileobj(source, target)
        database.unlink(missing_ok=True)
        with History.open(database) as history:
            import_history(history, text)
            if len(stacks := history.stacks()) > _MOST_STACKS:
                raise ValueError(f"it has more than {_MOST_STACKS} stacks")
            bisected = {bisection.after.key for bisection in history.bisections()}
            for stack in stacks:
                outcomes = export_history(history, text, [stack])
                if outcomes or history.runs(stack) or stack.key in bisected:
                    yield self._history_file(layout.history_folder(stack), text.read_bytes())
            if history.runs():
                self.reported.add(job)

    def _history_file(self, folder: str, content: bytes) -> tuple[str, Path]:
        path = f"{folder}/{hashlib.sha256(content).hexdigest()[:32]}.jsonl"
        if len(content) > _LARGEST_FILE:
            path, content = f"{path}.gz", gzip.compress(content, 6)
        if len(content) > _LARGEST_FILE:
            raise ValueError(f"a stack's outcomes take over {_LARGEST_FILE >> 20} MiB, compressed")
        return path, self._stored(content)

    def _stored(self, content: bytes) -> Path:
        file = self._scratch / hashlib.sha256(content).hexdigest()
        file.write_bytes(content)
        return file


def _check_bounds(entries: list[zipfile.ZipInfo]) -> None:
    # zipfile yields no more of an entry than its declared size.
    if len(entries) > _MOST_FILES or sum(entry.file_size for entry in entries) > _LARGEST_ARCHIVE:
        raise ValueError(f"it holds over {_MOST_FILES:,} files or {_LARGEST_ARCHIVE >> 20} MiB")
    # The other methods are unpacked without a bound on memory.
    if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is not compressed as `harness nightly pack` does it")
    if any(entry.header_offset < 0 for entry in entries):
        raise ValueError("its start is missing")
