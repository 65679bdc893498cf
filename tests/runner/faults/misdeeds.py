import ctypes
import os
import signal
import subprocess
import sys
import time


def segfault():
    ctypes.string_at(0)


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(1000)


def leave_child():
    subprocess.Popen(["sleep", os.environ["STRAY_SECONDS"]], start_new_session=True)


def fork_then_segfault():
    if not os.fork():
        time.sleep(1000)
    segfault()


def flood():
    for _ in range(1000):
        os.write(1, b"x" * 10**6)
    os.write(2, b"\xff\xfe last words")
    raise RuntimeError("flooded")


def hoard():
    kept = []
    while len(kept) < 60:
        kept.append(b"x" * 10**8)
        time.sleep(0.01)


def print_environment():
    print(dict(os.environ), "https://user:hunter2secret@example.org/simple")
    raise RuntimeError(f"token is {os.environ.get('PASSED_TOKEN')}")


def fill_disk():
    with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        full.write(b"x")


MISDEEDS = {
    "segfault": segfault,
    "abort": os.abort,
    "quit": lambda: os._exit(0),
    "exit": lambda: sys.exit(0),
    "hang": hang,
    "child": leave_child,
    "fork": fork_then_segfault,
    "stdin": input,
    "flood": flood,
    "hoard": hoard,
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "group": lambda: os.killpg(0, signal.SIGSEGV),
    "environment": print_environment,
    "disk": fill_disk,
}
