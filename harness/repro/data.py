"""Takes along the files that a case's own code reads, and lets the script find them."""

import ast
import os
import re
from pathlib import Path

from harness.files import is_hidden
from harness.records import Outcome
from harness.repro.formatting import import_block, join_blocks
from harness.repro.script import Script
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.source import strings_in


def with_data(script: Script, file: CaseFile, root: Path, outcome: Outcome) -> Script:
    """The script's folder stands for the project's root, which is where a case runs."""
    folder = file.path.parent
    base = root if folder.is_relative_to(root) else folder
    read = [Path(os.path.normpath(folder / name)) for name in outcome.info.files]
    strings = set(strings_in(ast.parse(script.code)))
    files = {
        path.relative_to(base).as_posix(): path
        for path in read
        if path.is_relative_to(base) and path.is_file() and not is_hidden(path, base)
        if _is_named(path.relative_to(base), strings)
    }
    if not files:
        return script
    return Script(_anchored(script.code, file.path.relative_to(base)), files)


def _is_named(path: Path, strings: set[str]) -> bool:
    """By its own name or a folder's."""
    if path.suffix == ".py":
        return False
    return any(not set(path.parts).isdisjoint(text.split("/")) for text in strings)


def _anchored(code: str, case_file: Path) -> str:
    """With relative paths, and those made from `__file__`, leading into the script's folder."""
    imports, end = {"import os", "from pathlib import Path"}, 0
    for node in ast.parse(code).body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
        imports |= {f"{start}import {ast.unparse(alias)}" for alias in node.names}
        end = node.end_lineno or end
    body = "\n".join(code.split("\n")[end:]).strip("\n")
    lines = ["os.chdir(Path(__file__).resolve().parent)"]
    body, uses = re.subn(r"(?<![\w.])__file__\b", "CASE_FILE", body)
    if uses:
        lines.append(f"CASE_FILE = os.path.abspath({case_file.as_posix()!r})")
        if re.search(r"""\.\.[/"']|\bpardir\b""", body):
            # A path through `..` needs the folder that it leaves.
            lines.append("Path(CASE_FILE).parent.mkdir(parents=True, exist_ok=True)")
    return f"{import_block(imports)}\n\n" + join_blocks(["\n".join(lines), body]) + "\n"
