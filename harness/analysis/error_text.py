"""Picks the reason out of an error's message or log, and removes what varies between runs."""

import re
from functools import lru_cache

OPERATOR = "<op>"
_LONGEST = 240

_OPERATOR = re.compile(
    r"(?:\b(?:torch\._?ops|executorch\.exir\.dialects\.edge\._ops)\.)?"
    r"\b(aten|prims?|quantized_decomposed|dim_order_ops|executorch_prim|llama|torchao_ops)"
    r"(?:\.|::)(\w+)(?:\.\w+)?"
)
# coremltools names operators without their namespace.
_BARE_OPERATOR = re.compile(
    r"(?<=Unsupported fx node )\S+ kind ([\w.]+)|(?<=convert function for op )'([\w.:]+)'"
)
# Applied in order. known.toml holds normalized text, so a second pass must change nothing.
_VARIABLE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r" ?\(?\bhttps?://[^\s)]+\)?", ""),
        (r"(?<![\w>])(?:site-packages|~|\.{0,2})(?:/[\w.@+-]+){2,}/?", "<path>"),
        (r"(?<![\w./-])(?:[\w.-]+/)+[\w-]+\.(?:py|cpp|h|so|pte|pt2?)\b", "<path>"),
        # The probe's scratch folder is stored as tmp/.
        (r"(?<![\w./-])tmp(?:/[\w.@+-]+)+", "<path>"),
        (r"\b0x[0-9a-fA-F]{3,}\b", "<address>"),
        (r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}(?:-[0-9a-f]+)*\b", "<id>"),
        (r"\b[LG]\['\w+'\](?:\[[^\]]*\]|\.\w+(?:\(\))?)*", "<input>"),
        (r"\b(?:s|u|z?u?f)\d+\b(?<!\bf16)(?<!\bf32)(?<!\bf64)", "<symbol>"),
        # Graph nodes are numbered as they are made: add_12, arg0_1.
        (r"(?<=[a-zA-Z\d])(?:_\d+)+\b", ""),
        # An index in source code, as in args[2], is no size.
        (r"(?<!\w)(?!(?<=\w\[)\d\])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?(?:\b|(?=for\b))", "<n>"),
        (r"(<n>|'<op>'|<op>|<symbol>)(?:(?:, ?|x)\1)+,?", r"\1"),
        (r"\(<n>,\)", "(<n>)"),
    )
]
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Advice, which is reworded far more often than the complaint is.
_ADVICE = re.compile(
    r" ?(?:For more information|See logs|Please (?:file|use|make sure|update|report|see)"
    r"|This function is either|If you're using|\(unhinted:|\(Size-like symbols).*"
)

# `E 00:00:00.1 executorch:method.cpp:542] text` in old runtimes, `[method.cpp:887] text` in new.
_NATIVE = re.compile(r"^(?:[EF] [\d:.]+ executorch:|\[)([\w.+-]+\.\w+):\d+\] (.*)$", re.M)
_CHATTER = re.compile(
    r"dtype: \d|[\d,\] ]*$|arg \d+ with type id|InternalConsistency|There are \d+ instructions"
    r"|kernel '.*' not found|(?:Reading|Failed to open midr) file|Number of efficient|CPU info"
    r"|Resetting threadpool|Output \d+ is memory planned|.*output data pointer"
)
# These files log only facts about the machine.
_MACHINE_FILES = ("cpuinfo_utils.cpp", "threadpool.cpp")
# The last line that the runtime logs for a failed call. The lines before it give the reason.
CLOSING = re.compile(r"KernelCall failed|CALL_DELEGATE execute failed|Init failed for backend")


@lru_cache(maxsize=4096)
def normalize(text: str) -> str:
    """Without paths, addresses, sizes, symbol numbers and operator names."""
    text = _BARE_OPERATOR.sub(OPERATOR, _OPERATOR.sub(OPERATOR, text[: 8 * _LONGEST]))
    for pattern, replacement in _VARIABLE:
        text = pattern.sub(replacement, text)
    if len(text) > _LONGEST:
        text = text[:_LONGEST].rsplit(" ", 1)[0]
    return text.strip(' .:"')


@lru_cache(maxsize=4096)
def operators_in(text: str) -> str:
    """Without overloads, joined by `+`."""
    names = {f"{space}.{name}" for space, name in _OPERATOR.findall(text)}
    bare = {"".join(found).partition(".")[0] for found in _BARE_OPERATOR.findall(text)}
    return "+".join(sorted(names or bare))


def headline(message: str) -> str:
    """An exception's first line, and the next if the first is only a heading."""
    lines = [line.strip() for line in _COLOUR.sub("", message).strip().splitlines()[:20]]
    first, second, *_ = [*filter(None, lines), "", ""]
    if "inputs with mismatched dtypes" in first:
        # What follows is a schema, laid out differently in each release.
        dtypes = ", ".join(sorted(set(re.findall(r"': torch\.(\w+)", message))))
        named = operators_in(message).replace("+", ", ")
        return f"{first.partition(':')[0]}: {named} ({dtypes})"
    first = _ADVICE.sub("", first)
    if first.endswith(":") or second.startswith(("- ", "Explanation:")):
        reason = _ADVICE.sub("", second).removeprefix("Explanation: ").lstrip("- ")
        return f"{first.rstrip(':!')}: {reason}"
    return first


def native_lines(log: str) -> list[tuple[str, str]]:
    """The source file and text of what the runtime logged about its last failure."""
    lines = [
        (file, text.strip())
        for file, text in _NATIVE.findall(log)
        if file not in _MACHINE_FILES and is_about_failure(text)
    ]
    earlier = [i for i, (_, text) in enumerate(lines[:-1]) if CLOSING.match(text)]
    return lines[max(earlier, default=-1) + 1 :]


def is_about_failure(native_text: str) -> bool:
    return not _CHATTER.match(native_text)
