"""Keeps the host's secrets out of child processes and out of text that is stored or shown."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# An allow list, since a token can hide under any name.
_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|(DY)?LD_LIBRARY_PATH|DEVELOPER_DIR|SDKROOT"
    r"|OPENBLAS_(CORETYPE|L2_SIZE)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|HF_HOME|TORCH_HOME|XDG_CACHE_HOME"
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)(KEY|PAT)($|_)|APIKEY", re.I)
# Shorter values, such as `1` or `false`, are switches, and would match everywhere.
_SHORTEST_SECRET = 8
# A password may hold a slash that nobody escaped. What follows a colon is else a port.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[\w.%+-]*:(?!\d*/)[^@\s]{1,300})?[^/\s]*@")
_URL_SIGNATURE = re.compile(
    r"(?<=[?&])([\w-]*(?:token|key|signature|credential|sig))=[^&\s]+", re.I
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
    }


def redact(text: str) -> str:
    """`text` without credentials in URLs or the values of the host's secret variables."""
    secrets = [
        value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _URL_SIGNATURE.sub(r"\1=***", _URL_CREDENTIALS.sub("", text))
