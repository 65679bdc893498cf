"""Reads the frames in Python's text for an exception, a chain of them, or a faulthandler dump."""

import re
from dataclasses import dataclass

# A dump has no comma before `in`, a syntax error has no function, and a group has a margin.
_FRAME = re.compile(
    r'^(?P<margin>(?: +\| )?) {2}File "(?P<file>[^"\n]+)", line (?P<line>\d+)'
    r"(?:(?P<comma>,?) in (?P<function>.*))?(?P<code>(?:\n(?P=margin) {4}.*)*)\n?",
    re.M,
)
_CHAINED = re.compile(r"^(?:The above exception was|During handling of) .*$", re.M)


@dataclass(frozen=True)
class Frame:
    """One call in a traceback. `function` and `source` are empty where the text lacks them."""

    file: str
    line: int
    function: str
    source: str
    # The part of `source` that Python marked, or else all of it.
    expression: str
    # As it was printed.
    text: str

    @property
    def package(self) -> str:
        """The installed package that the file is in, by its import name. Empty for other code."""
        found = re.fullmatch(r".*(?:site|dist)-packages/(\w+).*", self.file)
        return found[1] if found else ""


def frames(text: str) -> list[Frame]:
    """Every frame, with the innermost of each exception last. A chain starts with its cause."""
    found = list(_FRAME.finditer(text))
    is_dump = any(match["comma"] == "" for match in found)
    return [_frame(match) for match in (reversed(found) if is_dump else found)]


def frames_of(text: str, kind: str, message: str = "") -> list[Frame]:
    """The frames of the chain's first exception with this class and message, or else all."""
    start = re.escape(message.strip().partition("\n")[0][:100])
    raised = re.compile(rf"^(?:[\w.<>]+\.)?{re.escape(kind)}(?::\s*{start}|$)", re.M)
    own = (part[: at.start()] for part in _CHAINED.split(text) if (at := raised.search(part)))
    return frames(next(own, text))


def outermost_frames(text: str) -> list[Frame]:
    """The frames of the chain's last exception, which start at the top of the program."""
    return frames(_CHAINED.split(text)[-1])


def split(text: str) -> list[Frame | str]:
    """The frames and the text between them, in the printed order."""
    parts: list[Frame | str] = []
    end = 0
    for match in _FRAME.finditer(text):
        parts += [text[end : match.start()], _frame(match)]
        end = match.end()
    return [part for part in [*parts, text[end:]] if part]


def _frame(match: re.Match[str]) -> Frame:
    code = match["code"].replace(f"\n{match['margin']}", "\n")
    _, source, marks, *_ = f"{code}\n\n".split("\n")
    marked = re.fullmatch(r" +([~^]+)", marks)
    expression = source[marked.start(1) : marked.end(1)] if marked else source
    place = match["file"], int(match["line"]), match["function"] or ""
    return Frame(*place, source.strip(), expression.strip(), match[0])
