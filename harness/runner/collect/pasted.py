"""Gets a script out of the forms in which people paste one. Lines keep their numbers."""

import ast
import json
import re
import textwrap
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.runner.collect import source

SUFFIXES = (".py", ".md", ".txt", ".ipynb")
_FENCE = re.compile(
    r"^[ \t]*(?P<mark>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)[^`\n]*\n(?P<body>.*?)"
    r"(?:^[ \t]*(?P=mark)[`~]*[ \t]*$|\Z)",
    re.M | re.S,
)
_PYTHON = re.compile(r"(?i)i?py(thon)?3?|pycon|")
_FIRST_PROMPT = re.compile(r"^[ \t]*(>>>|In \[\d*\]:) ", re.M)
_PROMPT = re.compile(r"[ \t]*(?:>>>|In \[\d*\]:|\.\.\.:?)(?: |$)(.*)")
_MAGIC = re.compile(r"([ \t]*)(?:!|(?=pip3? install)|%%?(\w+))[ \t]*(.*)")
# As Jupyter writes the same lines in an exported notebook.
_EXPORTED_MAGIC = re.compile(r"^([ \t]*)get_ipython\(\)\.(system|run_line_magic)(\(.*\))$", re.M)
# These parse as Python, though they are none.
_FROM_JUPYTER = re.compile(r"\A\s*In \[\d*\]:|get_ipython\(\)\.")
_TIMERS = ("time", "timeit", "prun")
# A cell that starts with another `%%` is no Python.
_PYTHON_CELL = re.compile(r"(?!\s*%%)|\s*%%(time|timeit|prun|capture)\b")


class Pasted(NamedTuple):
    """A file's Python, and what its reader should know of the rest."""

    code: str
    remark: str
    tree: ast.Module


def extract(text: str, path: Path) -> Pasted:
    if path.suffix == ".ipynb":
        text = _code_cells(text, path)
    if not _FROM_JUPYTER.search(text):
        with suppress(UsageError):
            return Pasted(text, "", source.parse(path, text))
    code, remark = _the_script(text, path)
    return Pasted(code, remark, source.parse(path, code))


def _the_script(text: str, path: Path) -> tuple[str, str]:
    code = _as_python(text)
    if not _error_line(code) or not (fences := list(_FENCE.finditer(text))):
        return code, ""
    blocks = {}
    for fence in fences:
        if _PYTHON.fullmatch(fence["language"]):
            start = text.count("\n", 0, fence.start("body"))
            blocks[start] = fence["language"], "\n" * start + _as_python(fence["body"])
    scripts = [line for line, (_, code) in blocks.items() if _imports_something(code)]
    # Failing that, one that is marked as Python, whose syntax error can then be shown.
    scripts = scripts or [line for line, (language, _) in blocks.items() if language]
    if len(scripts) != 1:
        lines = ", ".join(map(str, scripts))
        found = f"scripts at lines {lines}; leave one" if scripts else "no block of Python"
        raise UsageError(f"{path} has {found}")
    others = [
        str(line)
        for line, (language, code) in blocks.items()
        if language and line != scripts[0] and not _error_line(code)
    ]
    remark = f"only the block at line {scripts[0]} ran, and not the Python at {', '.join(others)}"
    return blocks[scripts[0]][1], remark if others else ""


def _code_cells(text: str, path: Path) -> str:
    try:
        cells = json.loads(text)["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a notebook: {error!r}") from None
    return "\n".join(filter(_PYTHON_CELL.match, sources)) + "\n"


def _as_python(text: str) -> str:
    text = _EXPORTED_MAGIC.sub(_as_typed, text)
    if not (_error_line(text) or _FIRST_PROMPT.match(text.lstrip())) or _FENCE.search(text):
        return text
    lines = textwrap.dedent(text).split("\n")
    if _FIRST_PROMPT.search(text):
        # A line without a prompt is output.
        lines = [typed[1] if (typed := _PROMPT.fullmatch(line)) else "" for line in lines]
    # Only where the parser stops, since such a line may be in a string or an expression.
    while (number := _error_line("\n".join(lines))) and number <= len(lines):
        if not (magic := _MAGIC.fullmatch(lines[number - 1])):
            break
        lines[number - 1] = magic[1] + _in_place_of(magic[2], magic[3])
        while magic[3].endswith("\\") and number < len(lines):
            continued, lines[number] = lines[number], ""
            number += 1
            if not continued.endswith("\\"):
                break
    return "\n".join(lines)


def _as_typed(call: re.Match[str]) -> str:
    try:
        words = ast.literal_eval(call[3])
    except (ValueError, SyntaxError):
        return call[0]
    return f"{call[1]}!{words}" if call[2] == "system" else f"{call[1]}%{' '.join(words)}"


def _in_place_of(magic: str | None, rest: str) -> str:
    """No shell command is ever run."""
    statement = re.sub(r"^(-[nrp] ?\d+\s+|-[oqtc]\s+)*", "", rest)
    if magic in _TIMERS and statement:
        return statement
    if magic == "env" and (setting := re.fullmatch(r"(\w+)[= ](.*)", rest)):
        return f"import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    return f"pass  # {magic or ''} {rest}".replace("#  ", "# ").rstrip("\\ ")


def _imports_something(code: str) -> bool:
    return not _error_line(code) and bool(re.search(r"^\s*(import|from) \w", code, re.M))


def _error_line(code: str) -> int:
    """0 if it parses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
    return 0
