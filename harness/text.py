"""Pieces of text for terminals and Markdown. What comes from code under test stays text."""

import re

_CONTROL = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def counted(count: int, noun: str) -> str:
    plural = noun + "es" if noun.endswith("x") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def without_controls(text: str) -> str:
    """So that a log cannot steer a terminal."""
    return _CONTROL.sub("", text)


def code_span(text: str) -> str:
    """One line of Markdown in which no markup, mention or issue reference takes effect."""
    text, fence = " ".join(text.split()), _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "text") -> str:
    return f"{_fence(text, 3)}{language}\n{text.rstrip()}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
