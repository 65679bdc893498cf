"""Keeps the host's secrets out of child processes and out of text that is stored or shown."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_plus

# An allow list, since a token can hide under any name.
_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|(DY)?LD_LIBRARY_PATH|DEVELOPER_DIR|SDKROOT"
    r"|OPENBLAS_(CORETYPE|L2_SIZE)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|HF_HOME|HF_HUB_(CACHE|OFFLINE|DISABLE_\w+|\w+_TIMEOUT)|TORCH_HOME|XDG_CACHE_HOME"
)
# These packages report to their makers from their import on, unless they are told not to.
NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "NNCF_CI": "1",
    # OpenVINO is silent only in what it takes for a CI job. `CI` itself would change torch.
    "TF_BUILD": "1",
}
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)(KEY|PAT|PASS)($|_)|APIKEY", re.I
)
# So many characters of a secret give it away. Fewer would also match by chance.
_FRAGMENT = 8
# These are in every log, and hide nothing.
_SWITCH = re.compile(r".{0,3}|true|false|none", re.I)
# Nobody's secret is the name of an installed file, and blame is read from these.
_INSTALLED_FILE = re.compile(r'(?<=File ")site-packages/[^"\n]*')
# A password may hold a slash that nobody escaped. What follows a colon is else a port.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[\w.%+-]*:(?!\d*/)[^@\s]{1,300})?[^/\s]*@")
_URL_SIGNATURE = re.compile(
    r"(?:(?<=[?&])|(?<=&amp;))"
    r"([\w-]*(?:token|key|signature|credential|sig|secret|password|passwd|pwd|auth|hmac|jwt))"
    r"""=[^&\s"']+""",
    re.I,
)


def stack_environment(python: Path, passed: Iterable[str] = ()) -> dict[str, str]:
    """The variables for any process that runs a stack's code, plus the host's `passed` ones."""
    names = {*passed, *filter(_HARMLESS.fullmatch, os.environ)}
    return {name: os.environ[name] for name in names if name in os.environ} | {
        # executorch looks for flatc on PATH.
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)]),
        "PYTHONHASHSEED": "0",
        "PYTHONNOUSERSITE": "1",
        "PYTHONUTF8": "1",
        # A thread pool does not survive a fork, and the cores go to workers anyway.
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        **NO_TELEMETRY,
    }


def redact(text: str, passed: Iterable[str] = ()) -> str:
    """`text` without credentials in URLs, or the values of secret variables. Cut it only after.

    `passed` names the variables that the code behind `text` could read. Each counts as a secret,
    also in part. The host's other variables count by their names, and only whole.
    """
    # URLs first: a value that is hidden inside one may take along the characters that mark it.
    text = _URL_SIGNATURE.sub(r"\1=***", _URL_CREDENTIALS.sub("", text))
    readable = {os.environ.get(name, "").strip() for name in passed}
    named = {os.environ[name].strip() for name in os.environ if _SECRET_NAME.search(name)}
    whole = {value for value in readable if not _SWITCH.fullmatch(value)}
    whole |= {value for value in named if len(value) >= _FRAGMENT}
    spans = [found.span() for value in whole for found in _any_form(value).finditer(text)]
    if fragments := _fragments(frozenset(readable)):
        starts = (at for at in range(len(text)) if text[at : at + _FRAGMENT] in fragments)
        spans += [(at, at + _FRAGMENT) for at in starts]
    return _masked(text, spans) if spans else text


def _forms(value: str) -> set[str]:
    """As it is, and as Python, JSON, URLs, HTML and headers write it."""
    raw = os.fsencode(value)
    escaped = {repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1], html.escape(value)}
    # An exception's text is often quoted once more.
    escaped |= {repr(form)[1:-1] for form in escaped}
    return {value, *escaped, quote(raw), quote(raw, safe=""), quote_plus(raw), *_in_base64(raw)}


def _in_base64(raw: bytes) -> Iterator[str]:
    """Its characters in a longer text's base64, which depend on where it starts."""
    for offset, skipped in ((0, 0), (1, 2), (2, 3)):
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        if len(own := encoded[skipped : (offset + len(raw)) * 8 // 6]) >= _FRAGMENT:
            yield own


@lru_cache(maxsize=256)
def _any_form(value: str) -> re.Pattern[str]:
    pattern = "|".join(map(re.escape, sorted(_forms(value), key=len, reverse=True)))
    # A short value counts only as a word of its own, which may follow an escape such as `\n`.
    alone = rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:{pattern})(?![^\W_])"
    return re.compile(pattern if len(value) >= _FRAGMENT else alone)


@lru_cache(maxsize=64)
def _fragments(values: frozenset[str]) -> set[str]:
    forms = [form for value in values if len(value) >= _FRAGMENT for form in _forms(value)]
    found = {form[at : at + _FRAGMENT] for form in forms for at in range(len(form) - _FRAGMENT + 1)}
    # The indentation of a JSON key file is also that of a traceback.
    return {fragment for fragment in found if any(map(str.isalnum, fragment))}


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    hidden = bytearray(len(text))
    for start, end in spans:
        hidden[start:end] = b"\1" * (end - start)
    for file in _INSTALLED_FILE.finditer(text):
        hidden[file.start() : file.end()] = bytes(len(file[0]))
    edges = [0, *(edge for run in re.finditer(b"\1+", hidden) for edge in run.span()), len(text)]
    return "***".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
