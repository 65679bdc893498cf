"""The one place that turns errors into messages and exit statuses."""

import sqlite3
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import INTERRUPTED, ExitStatus, HarnessError
from harness.redaction import redact


@contextmanager
def errors_as_messages(status: int | None = None) -> Iterator[None]:
    """Exit on an error, with `status` if given, and else with the one that its kind has."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            sys.exit(INTERRUPTED)
        if isinstance(error, HarnessError | OSError | sqlite3.OperationalError):
            message = str(error)
        else:
            # Python's own status, 1, would read as a verdict, and its traceback is not redacted.
            message = f"a bug in the harness\n{traceback.format_exc()}"
        print(f"error: {redact(message)}", file=sys.stderr)
        own = error.status if isinstance(error, HarnessError) else ExitStatus.INCOMPLETE
        sys.exit(status or own)
