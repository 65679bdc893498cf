"""Rebuilds results/ from the data branch."""

from pathlib import Path

from harness.errors import UsageError
from harness.files import write_atomically
from harness.history import History
from harness.history.exchange import import_history
from harness.nightly import layout
from harness.nightly.branch import DataBranch

# In results/: the mirrored files that the branch has, and an archive therefore leaves out.
_RECEIPT = "loaded.txt"


def load(
    branch: DataBranch, results: Path, history: History, nights: int
) -> tuple[str, int, list[str]]:
    """Gives the branch's commit, the number of outcomes, and why any file was refused."""
    outcomes, refusals = 0, []
    with branch.snapshot() as snapshot:
        folders = layout.recent_folders(snapshot.paths, nights)
        snapshot.check_out([*layout.MIRRORED, *folders])
        mirrored = sorted(filter(layout.is_mirrored, snapshot.paths))
        for path in mirrored:
            if not (results / path).exists():
                write_atomically(results / path, (snapshot.folder / path).read_bytes())
        write_atomically(results / _RECEIPT, "\n".join(mirrored).encode())
        for file in [file for f in folders for file in sorted((snapshot.folder / f).iterdir())]:
            try:
                outcomes += import_history(history, file).outcomes
            except UsageError as error:
                # One bad file must not stop every night that follows.
                refusals.append(str(error).replace(f"{snapshot.folder}/", ""))
    return snapshot.head, outcomes, refusals


def unsaved(results: Path) -> list[str]:
    """The mirrored files, relative to `results`, that did not come from the branch."""
    receipt = results / _RECEIPT
    loaded = receipt.read_text(encoding="utf-8").splitlines() if receipt.exists() else []
    files = [file for folder in layout.MIRRORED for file in (results / folder).rglob("[!.]*")]
    present = {file.relative_to(results).as_posix() for file in files if file.is_file()}
    return sorted(present.difference(loaded))
