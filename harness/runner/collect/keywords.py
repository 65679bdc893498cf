"""`-k` expressions, as pytest has them: words joined by `and`, `or`, `not` and brackets."""

import ast
import re
from collections.abc import Callable

from harness.errors import UsageError

_TOKEN = re.compile(r"([\w:+\-.\[\]\\/]+)|([()\s])|.")


def matcher(expression: str) -> Callable[[str], bool]:
    """Tests a lower-case text, in which a word is true if it occurs."""

    def as_python(token: re.Match[str]) -> str:
        if token[2] or token[1] in ("and", "or", "not"):
            return token[0].strip() or " "
        # `?` is no Python either, so a character that cannot be in a word stays an error.
        return f"{token[1].lower()!r} in text" if token[1] else "?"

    try:
        tree = ast.parse(f"lambda text: {_TOKEN.sub(as_python, expression)}", mode="eval")
        if any(isinstance(node, ast.Call | ast.Tuple) for node in ast.walk(tree)):
            raise SyntaxError
    except SyntaxError:
        raise UsageError(
            f"-k {expression!r}: write words joined by and, or, not and brackets"
        ) from None
    test: Callable[[str], bool] = eval(compile(tree, "-k", "eval"), {})
    return test
