"""A traceback with the framework's frames folded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from harness.report.words import printable
from harness.tracebacks import Frame, split


@dataclass(frozen=True)
class Passage:
    text: str
    # How many frames are folded in it, and whose they are.
    folded: int = 0
    owners: tuple[str, ...] = ()


def passages(traceback: str) -> Iterator[Passage]:
    """The user's frames stay open, and so does the frame that raised each exception."""
    parts = split(printable(traceback))
    owned = [
        (part.text, _framework(part) if isinstance(following, Frame) else "")
        if isinstance(part, Frame)
        else (part, "")
        for part, following in zip(parts, [*parts[1:], ""], strict=False)
    ]
    for is_framework, group in groupby(owned, lambda pair: bool(pair[1])):
        texts, owners = zip(*group, strict=True)
        folded = len(texts) if is_framework and len(texts) > 1 else 0
        yield Passage("".join(texts).removesuffix("\n"), folded, tuple(dict.fromkeys(owners)))


def _framework(frame: Frame) -> str:
    if frame.file.startswith(("<", "python3.")) or "lib/python3" in frame.file:
        return frame.package or "python"
    return "harness" if frame.file.startswith("harness/") else frame.package
