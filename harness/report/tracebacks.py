"""A traceback with the framework's frames folded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.report.words import printable

_FRAME = re.compile(r'(^ {2}File "[^\n]*\n(?: {4}[^\n]*\n)*)', re.M)
_FRAMEWORK = re.compile(r' {2}File "(?:[^"]*site-packages/(\w+)|(harness)/|[^"]*lib/(python)3|<)')


@dataclass(frozen=True)
class Passage:
    text: str
    # How many frames are folded in it, and whose they are.
    folded: int = 0
    owners: tuple[str, ...] = ()


def passages(traceback: str) -> Iterator[Passage]:
    """The user's frames stay open, and so does the frame that raised each exception."""
    pieces = list(filter(None, _FRAME.split(printable(traceback) + "\n")))
    matches = [
        _FRAMEWORK.match(piece) if following.startswith('  File "') else None
        for piece, following in zip(pieces, [*pieces[1:], ""], strict=True)
    ]
    for is_framework, same in groupby(zip(pieces, matches, strict=True), lambda p: bool(p[1])):
        own = list(same)
        text = "".join(piece for piece, _ in own).removesuffix("\n")
        names = (name for _, match in own if match for name in match.groups() if name)
        folded = len(own) if is_framework and len(own) > 1 else 0
        yield Passage(text, folded, tuple(dict.fromkeys(names)))
