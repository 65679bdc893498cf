"""Runs commands against the clock."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
NEWEST = "1.6.0"
WORKERS = 2
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timed:
    seconds: float
    # Of the largest process.
    megabytes: float
    output: str
    errors: str
    code: int


@dataclass(frozen=True)
class Row:
    work: str
    harness: float | str
    target: str
    baseline: float | None = None

    def __str__(self) -> str:
        ours = self.harness if isinstance(self.harness, str) else _seconds(self.harness)
        theirs = ratio = ""
        if self.baseline and not isinstance(self.harness, str):
            theirs, ratio = _seconds(self.baseline), f"{self.baseline / self.harness:.1f}x"
        return f"| {self.work} | {theirs} | {ours} | {ratio} | {self.target} |"


def _seconds(value: float) -> str:
    return f"{value:.0f} s" if value >= 10 else f"{value:.2f} s"


def timed(
    command: Command,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    codes: Collection[int] | None = (0, 1),
) -> Timed:
    """Fails on an exit status outside `codes`, so that a quick error is not taken for speed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = code = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if codes is not None and code not in codes:
            raise RuntimeError(f"{command} ended with {code}:\n{output.read()}{errors.read()}")
        unit = 1e6 if sys.platform == "darwin" else 1e3
        return Timed(seconds, usage.ru_maxrss / unit, output.read(), errors.read(), code)


def installed(command: str, *arguments: str | Path, cwd: Path, **variables: str) -> Timed:
    # As users have it: with bytecode.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | variables
    return timed([Path(sys.executable).with_name(command), *arguments], cwd, env)


harness = partial(installed, "harness")


def two_at_a_time(commands: Iterable[Command], cwd: Path, env: Mapping[str, str]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(lambda command: timed(command, cwd, env), commands))
    return time.perf_counter() - start
