"""Pieces of text for terminals and Markdown. What comes from code under test stays text."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

_T = TypeVar("_T")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL = re.compile(rf"\x1b\[[\d;]*[A-Za-z]|{CONTROL_CHARACTER.pattern}")


def plural(noun: str) -> str:
    return noun + "es" if noun.endswith("x") else noun + "s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor * 0.9995:
            return f"{count / factor:.3g} {unit}"
    return f"{count:.0f} B"


def abridged(items: Sequence[_T], most: int, form: Callable[[_T], str] = str) -> list[str]:
    """The first few in their `form`, and then a line that counts the rest."""
    lines = list(map(form, items[:most]))
    return [*lines, f"and {len(items) - most:,} more"] if len(items) > most else lines


def listed(items: Sequence[_T], most: int, form: Callable[[_T], str] = str) -> str:
    """The same on one line: `a, b and 3 more`."""
    lines = abridged(items, most, form)
    return " ".join([", ".join(lines[:most]), *lines[most:]])


def without_controls(text: str) -> str:
    """So that a log cannot steer a terminal."""
    return _CONTROL.sub("", text)


def code_span(text: str) -> str:
    """One line of Markdown in which no markup, mention or issue reference takes effect."""
    text, fence = " ".join(text.split()), _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "text") -> str:
    return f"{_fence(text, 3)}{language}\n{text.rstrip()}\n{_fence(text, 3)}"


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """Its columns are aligned, so that it reads well in a terminal too."""
    lines = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
