"""Turns an exception into the raw facts that the host stores."""

from __future__ import annotations

import errno
import traceback
from typing import Any

# Not the case's doing, nor the stack's.
_MACHINE_ERRORS = frozenset(
    getattr(errno, name)
    for name in ("ENOSPC", "EDQUOT", "EFBIG", "EIO", "EMFILE", "ENFILE", "EROFS", "EAGAIN")
)
# The host cuts it further, once it has taken out the secrets.
_LONGEST_TEXT = 512_000


class CaseError(Exception):
    """The case is at fault, whatever the stage."""


class Mismatch(Exception):
    """A result that eager does not give."""


def describe(error: BaseException) -> dict[str, Any]:
    links = chain(error)
    root = links[-1]
    kind, message = type(root).__name__, _text(root)
    if isinstance(root, SystemExit):
        kind, message = "Exit", f"called sys.exit({root.code!r})"
    return {
        "kind": kind,
        "message": _shortened(message),
        "traceback": "" if isinstance(error, Mismatch) else _shortened(_format(error)),
        "case_fault": isinstance(error, CaseError),
        "machine_fault": any(
            isinstance(link, OSError) and link.errno in _MACHINE_ERRORS for link in links
        ),
    }


def chain(error: BaseException) -> list[BaseException]:
    """`error`, then what caused it. One that was merely being handled is no cause."""
    links = [error]
    while True:
        last = links[-1]
        # Dynamo keeps a backend's error in an attribute, and hides the context.
        cause = last.__cause__ or getattr(last, "inner_exception", None)
        if cause is None and last.__context__ is not None and not last.__suppress_context__:
            quoted = _text(last.__context__).strip().partition("\n")[0]
            cause = last.__context__ if len(quoted) > 20 and quoted in _text(last) else None
        if not isinstance(cause, BaseException) or cause in links:
            return links
        links.append(cause)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return f"<unprintable {type(error).__name__}>"


def _format(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def _shortened(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}\n[...]\n{text[-_LONGEST_TEXT // 2 :]}"
    # JSON cannot carry the lone surrogates that undecodable file names leave.
    return text.encode(errors="backslashreplace").decode()
