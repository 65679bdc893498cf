"""Six bugs over fourteen releases, with no history and no stack built, but nothing to download."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from benchmarks.core import cells_of, plain_environment, plain_script
from benchmarks.measure import NEWEST, ROOT, Row, harness, timed
from harness.project import Project
from harness.runner.collect.cell import CellPlan
from harness.stacks import Pin, Stacks

_OLDEST = "0.4.0"
_ERROR = re.compile(r"^[\w.]+(?:Error|Mismatch): .*(?:\n +.*)?", re.MULTILINE)
_BUGS = (
    "xnn_add_alpha",
    "antialias_downscale",
    "channels_last_call",
    "lstm_dynamic_length",
    "mutate_after_cast",
    "xnn_max_pool_default_stride",
)


def rows(scratch: Path) -> Iterator[Row]:
    project = Project.find(ROOT)
    stacks = Stacks(project)
    releases = stacks.resolve(f"{_OLDEST}..{NEWEST}")
    for pin in releases:
        with stacks.use(pin) as stack:
            # Into the page cache, or the side that goes first would read the disk for both.
            timed([stack.python, "-c", "import executorch.exir"], scratch, codes=[0])
    downloads = os.environ.get("UV_CACHE_DIR") or str(project.cache / "uv")
    files = [ROOT / "cases" / "past_bugs" / f"{bug}.py" for bug in _BUGS]
    # Beside the downloads, so that files are linked and not copied.
    folder = project.cache.with_name(f"{project.cache.name}-{scratch.name}")
    try:
        arguments = [
            "bisect",
            *map(str, files),
            "--flow=xnnpack",
            "--from",
            _OLDEST,
            "--to",
            NEWEST,
        ]
        variables = {"HARNESS_CACHE": str(folder), "UV_CACHE_DIR": downloads}
        ours = harness(*arguments, "--no-swap", "--json", cwd=scratch, **variables)
        shutil.rmtree(folder)
        again = harness(*arguments, "--no-swap", "--json", cwd=scratch, **variables)
        installs = len(list(folder.glob("envs/*")))
        start = time.perf_counter()
        for cell in cells_of(*files, flows=("xnnpack",)):
            _binary_search(cell, releases, stacks, folder, downloads)
        theirs = time.perf_counter() - start
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    found = json.loads(ours.output)
    work = f"Six bugs bisected: {len(found['changes'])} boundaries, {found['stacks_run']} stacks"
    yield Row(work, ours.seconds, "4x", theirs)
    yield Row("The same bisect again", f"{again.seconds:.1f} s, {installs} installs", "no install")


def _binary_search(
    cell: CellPlan, releases: list[Pin], stacks: Stacks, folder: Path, downloads: str
) -> None:
    def result(pin: Pin) -> list[str]:
        """How its error begins, since one of the bugs only ever fails in another way."""
        python, uv = folder / "step" / "bin" / "python", find_uv_bin()
        stack, env = stacks.identify(pin), os.environ | {"UV_CACHE_DIR": downloads}
        wanted = [f"{name}=={version}" for name, version in stack.versions.items()]
        timed([uv, "venv", "--clear", "--python", stack.python, folder / "step"], ROOT, env, [0])
        timed([uv, "pip", "install", "--no-deps", "--python", python, *wanted], ROOT, env, [0])
        ran = timed(plain_script(python, cell), folder, plain_environment(python), None)
        return _ERROR.findall(ran.errors)[-1:] if ran.code else []

    low, high = 0, len(releases) - 1
    last = result(releases[high])
    assert result(releases[low]) != last, cell.case
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if result(releases[middle]) == last else (middle, high)
