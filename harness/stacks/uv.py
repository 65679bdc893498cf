"""Runs uv, cut off from the user's uv settings and from the host's secrets."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from harness.errors import IncompleteError
from harness.redaction import redact, stack_environment
from harness.stacks.model import Unresolvable
from harness.stacks.settings import StackConfig

# How to reach an index, but nothing that changes what is resolved or installed.
_CONNECTION = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|NETRC|SSL_CLIENT_CERT|SSH_AUTH_SOCK|XDG_DATA_HOME"
    r"|UV_(HTTP_\w+|CONCURRENT_\w+|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST"
    r"|KEYRING_PROVIDER|PYTHON_INSTALL_\w+|PYTHON_DOWNLOADS)",
    re.I,
)
# uv also says "No solution" when an index refuses it or when it is offline.
_MACHINE_FAULT = re.compile(
    r"Failed to fetch|error sending request|could not be queried|Unauthorized|Forbidden"
    r"|network (was|is) disabled|connectivity is disabled|No space left|quota exceeded"
    r"|missing an upload date|has no publish time|\(signal: ",
    re.I,
)
_PREAMBLE = " when resolving dependencies\n  cause"


class Uv:
    """Runs uv with the harness's own cache and settings."""

    def __init__(self, config: StackConfig) -> None:
        self._config = config
        chosen = os.environ.get("UV_CACHE_DIR")
        self.owns_cache = not chosen
        self.cache = Path(chosen).resolve() if chosen else config.project.cache / "uv"

    @property
    def python(self) -> str:
        """The host's interpreter where it will do, which spares uv a search or a download."""
        wanted = self._config.settings.python
        host = f"{sys.version_info.major}.{sys.version_info.minor}"
        return str(Path(sys.executable).resolve()) if host == wanted else wanted

    def run(
        self, *arguments: str | Path, doing: str, cwd: Path, holding: Sequence[int] = ()
    ) -> None:
        """`holding` are locks to keep until uv ends, even if this process is killed first."""
        binary = Path(find_uv_bin())
        environment = stack_environment(binary, filter(_CONNECTION.fullmatch, os.environ)) | {
            "UV_CACHE_DIR": str(self.cache),
            # Not an argument, since the process list would show its credentials.
            "UV_DEFAULT_INDEX": self._config.index,
            # Clones, the default on macOS, cannot be told from copies when counting bytes.
            "UV_LINK_MODE": "hardlink",
            "MACOSX_DEPLOYMENT_TARGET": "14.0",
        }
        result = subprocess.run(
            [binary, "--no-config", "--no-progress", "--color=never", *arguments],
            cwd=cwd,
            env=environment,
            pass_fds=holding,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if result.returncode == 0:
            return
        output = redact(result.stderr).strip()
        detail = output[max(output.find("error: "), 0) :].removeprefix("error: ")[-3000:]
        message = f"cannot {doing}: {detail or f'uv ended with status {result.returncode}'}"
        impossible = re.search(r"No solution found|The build backend returned an error", output)
        if impossible and not _MACHINE_FAULT.search(output):
            # On one line, since a run shows only the first, and the conflict comes after it.
            raise Unresolvable(" ".join(message.replace(_PREAMBLE, "").split()))
        raise IncompleteError(message)
