"""Lays out the imports and blocks of a script."""

import re
import sys
from collections.abc import Iterable


def import_block(imports: Iterable[str]) -> str:
    """Sorted and merged, with the standard library first."""
    merged: dict[str, list[str]] = {}
    for line in sorted(set(imports)):
        start, _, name = line.partition(" import ")
        merged.setdefault(start, []).extend(filter(None, [name]))
    groups: list[list[str]] = [[], [], []]
    for start in sorted(merged, key=lambda start: start.startswith("from")):
        top = re.split("[ .]", start)[1]
        rank = 0 if top == "__future__" else 1 if top in sys.stdlib_module_names else 2
        groups[rank].append(" import ".join(filter(None, [start, ", ".join(merged[start])])))
    return "\n\n".join("\n".join(group) for group in groups if group)


def join_blocks(blocks: Iterable[str]) -> str:
    """With the blank lines that PEP 8 asks for."""
    text, was_definition = "", False
    for block in filter(None, blocks):
        is_definition = bool(re.search(r"^(def|class) ", block, re.M))
        gap = "\n\n\n" if is_definition or was_definition else "\n"
        text += gap + block if text else block
        was_definition = is_definition
    return text
