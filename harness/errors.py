"""Faults that end a command with a message instead of a traceback."""

from enum import IntEnum

# The status after Ctrl-C, as shells give it.
INTERRUPTED = 130


class ExitStatus(IntEnum):
    """The highest that applies wins."""

    OK = 0
    FAILURES = 1
    USAGE = 2
    INCOMPLETE = 3


class HarnessError(Exception):
    """The message names the cause, and is all that the user sees."""

    status: ExitStatus


class UsageError(HarnessError):
    """An argument, a setting or a file of the user's is wrong."""

    status = ExitStatus.USAGE


class IncompleteError(HarnessError):
    """The environment, the disk or the network kept the work from being done."""

    status = ExitStatus.INCOMPLETE
