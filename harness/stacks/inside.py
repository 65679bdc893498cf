"""Run as a script by a stack's interpreter: the answer's file, then `describe` or `check`."""

import gc
import importlib
import importlib.metadata
import importlib.util
import json
import runpy
import sys
import traceback
from pathlib import Path


def _stamp(package: str) -> str:
    """The package's version.py, found without importing the package."""
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        if (file := Path(folder, "version.py")).is_file():
            return file.read_text(encoding="utf-8", errors="replace")
    return ""


def describe() -> dict[str, object]:
    # Reversed, so that the first on the path wins, as it does for an import.
    found = [each.metadata for each in importlib.metadata.distributions()][::-1]
    return {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "versions": {each["Name"]: each["Version"] for each in found if each and "Name" in each},
        "stamps": {name: _stamp(name) for name in ("executorch", "torch", "torchvision")},
    }


def check(script: str, *modules: str) -> dict[str, object]:
    gc.disable()  # imports make many objects and little garbage
    try:
        for module in modules:
            importlib.import_module(module)
        runpy.run_path(script)
    except (Exception, SystemExit) as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        text = traceback.format_exc()
        return {"kind": type(root).__name__, "message": str(root), "traceback": text}
    return {}


if __name__ == "__main__":
    file, question, *arguments = sys.argv[1:]
    answer = check(*arguments) if question == "check" else describe()
    Path(file).write_text(json.dumps(answer), encoding="utf-8")
