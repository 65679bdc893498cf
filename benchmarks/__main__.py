"""`python -m benchmarks [GROUP...]` prints a Markdown table. Keep the machine idle meanwhile."""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

_GROUPS = (
    "scale",
    "upstream",
    "core",
    "features",
    "nightlies",
    "bisecting",
    "commits",
    "reproducing",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s bench --")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(_GROUPS))
    chosen = parser.parse_args().groups or _GROUPS
    if unknown := set(chosen) - set(_GROUPS):
        parser.error(f"there is no group {unknown.pop()}; choose from {', '.join(_GROUPS)}")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
    print("| work | baseline | harness | ratio | target |\n|---|---|---|---|---|")
    for group in chosen:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            for row in importlib.import_module(f"benchmarks.{group}").rows(Path(scratch)):
                print(row, flush=True)


main()
