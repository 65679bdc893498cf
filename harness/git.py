"""Runs git."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.errors import IncompleteError
from harness.redaction import redact

# Set while a git hook runs. They would point every command at that hook's repository.
_OF_A_HOOK = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)")


class GitError(IncompleteError):
    """A git command failed."""


def git(
    folder: Path,
    *arguments: str,
    variables: Mapping[str, str],
    given: str = "",
    may_fail: bool = False,
) -> bytes:
    """What the command prints. `given` is its input."""
    inherited = {k: v for k, v in os.environ.items() if not _OF_A_HOOK.fullmatch(k)}
    try:
        result = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments],
            env={**inherited, **variables},
            input=given.encode(),
            capture_output=True,
            check=False,
        )
    except FileNotFoundError as error:
        raise IncompleteError("this needs git, which is not on PATH") from error
    if result.returncode and not may_fail:
        reason = redact(result.stderr.decode(errors="replace")).strip()
        raise GitError(f"git {arguments[0]} failed in {folder}: {reason}")
    return result.stdout
