"""Started by path, with a stack's interpreter: `python __main__.py MODE ARGUMENT...`."""

import importlib.util
import sys
from pathlib import Path


def _import_harness() -> None:
    # By location, since putting its parent on the path would expose the host's packages.
    package = Path(__file__).parent.parent
    spec = importlib.util.spec_from_file_location("harness", package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["harness"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["harness"])


if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    _import_harness()

    from harness.probe.server import main

    main(*sys.argv[1:])
