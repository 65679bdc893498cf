"""An interpreter that has a stack's packages, and records the lines that it executes."""

import ast
import shutil
from collections import defaultdict
from pathlib import Path

from benchmarks.reach import line_recorder


class LineRecording:
    """A virtual environment in `folder`. The stack's own files are only read."""

    def __init__(self, folder: Path, python: Path) -> None:
        venv = python.parents[1]
        (self.packages,) = venv.glob("lib/*/site-packages")
        own = folder / self.packages.relative_to(venv)
        # Among its packages, since the probe does not fork with another file open.
        self.python, self._log = folder / "bin" / "python", own / "lines.log"
        if folder.exists():
            return
        own.mkdir(parents=True)
        shutil.copytree(venv / "bin", folder / "bin", symlinks=True)
        shutil.copy(venv / "pyvenv.cfg", folder)
        shutil.copy(line_recorder.__file__, own)
        start = f"import line_recorder; line_recorder.install({str(self._log)!r})"
        (own / "stack.pth").write_text(f"{self.packages}\n{start}\n")

    def reached(self) -> dict[str, set[str]]:
        """Label -> statements, as `module:line`."""
        found = defaultdict(set)
        with self._log.open() as log:
            for label, statement in map(str.split, log):
                found[label].add(statement)
        return found

    def statements(self, package: str) -> set[str]:
        """All that are in the package's functions, apart from its tests."""
        found = set()
        for file in self.packages.joinpath(*package.split(".")).rglob("*.py"):
            parts = file.relative_to(self.packages).with_suffix("").parts
            if not any(part.startswith("test") for part in parts):
                module = ".".join(parts).removesuffix(".__init__")
                bodies = line_recorder.bodies(ast.parse(file.read_bytes()))
                active = (s for body in bodies for s in body if line_recorder.does_something(s))
                found |= {f"{module}:{statement.lineno}" for statement in active}
        return found
