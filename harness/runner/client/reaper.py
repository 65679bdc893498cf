"""Outlives the harness by a moment, to end every process of a probe and remove its files.

It acts when its standard input closes, which happens however the harness ends, `kill -9` included.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import psutil

from harness.probe.orphans import adopt_orphans


def _end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def main(scratch: str, descriptors: str, *command: str) -> None:
    adopt_orphans()
    listeners = [int(number) for number in descriptors.split(",")]
    try:
        subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=listeners)
        for listener in listeners:
            os.close(listener)
        sys.stdin.read()
    finally:
        _end_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
