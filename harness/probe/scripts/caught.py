"""Tells an error that a script reports and survives from one that it expects or works around."""

from __future__ import annotations

import ast
import linecache
import re

from harness.probe import reads

_TELLS = re.compile(r"\b(print\w*|format_exc|log\w*\.\w+|warn)\(")
_INSISTS = re.compile(r"raise\b|assert False|(\w+\.)?(fail|exit)\(")


def reporting_handler(error: BaseException) -> ast.ExceptHandler | None:
    """The `except` in the user's code that caught `error`, if it is there to show the error."""
    # A traceback starts at the frame that stopped it.
    top = error.__traceback__
    if top is None or not reads.is_users(file := top.tb_frame.f_code.co_filename):
        return None
    kinds = {kind.__name__ for kind in type(error).__mro__}
    tree = ast.parse("".join(linecache.getlines(file)))
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, (ast.Try, ast.With))
        and node.body[0].lineno <= top.tb_lineno <= (node.body[-1].end_lineno or 0)
    ]
    for block in reversed(around):
        if isinstance(block, ast.With):
            if re.search("(?i)raises|suppress", " ".join(map(ast.unparse, block.items))):
                return None
            continue
        for handler in block.handlers:
            if handler.type is None or kinds & set(re.findall(r"\w+", ast.unparse(handler.type))):
                return handler if _shows(handler) and not _insists(block) else None
    return None


def _shows(handler: ast.ExceptHandler) -> bool:
    """It prints the error or makes a record of it, rather than test it, drop it or try again."""
    kinds = {type(node) for node in ast.walk(handler)}
    names = {node.id for node in ast.walk(handler) if isinstance(node, ast.Name)}
    only_records = ast.Call not in kinds and bool(kinds & {ast.Assign, ast.AugAssign, ast.Return})
    tells = handler.name in names or bool(_TELLS.search(ast.unparse(handler)))
    return (tells or only_records) and ast.Assert not in kinds


def _insists(block: ast.Try) -> bool:
    """Whether the script fails if there is no error."""
    return any(_INSISTS.match(ast.unparse(node)) for node in [block.body[-1], *block.orelse])
