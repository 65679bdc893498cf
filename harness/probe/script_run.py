"""Runs a plain script. Imports no torch, since a script may set variables before it does."""

import sys
from pathlib import Path
from types import ModuleType

from harness.probe import reads


def run(path: str) -> None:
    """As `python path` would."""
    reads.watch()
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = path
    sys.argv = [path]
    sys.path.insert(0, str(Path(path).parent))
    try:
        exec(reads.SourceLoader("__main__", path).get_code("__main__"), vars(module))
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
