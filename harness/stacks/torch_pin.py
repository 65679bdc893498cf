"""The torch that a commit of executorch is built with, read from its source on GitHub."""

import base64
import re
from collections.abc import Callable

from harness.github import GitHub, GitHubError
from harness.packages import REPOSITORIES

_VERSION = r"\d+\.\d+\.\d+(?:\.dev\d{8})?"
_REQUIREMENT = re.compile(r"""["']torch==([^"'\n]+)["']""")
_CONSTANT = re.compile(r"""^(\w+)(?:: *str)? *= *["']([^"'\n]*)["']""", re.M)


def torch_pin(git_hash: str) -> str | None:
    """None if GitHub lacks the commit. Raises GitHubError if it gives no answer."""
    github = GitHub(timeout=10, retries=2, longest_wait=5)

    def read(name: str) -> str:
        try:
            file = github.get(f"/repos/{REPOSITORIES['executorch']}/contents/{name}", ref=git_hash)
        except GitHubError as error:
            if error.code == 404:
                return ""
            raise
        return base64.b64decode(file["content"]).decode(errors="replace")

    return pin_in(read)


def pin_in(read: Callable[[str], str]) -> str | None:
    """`read` gives a file of the repository. None unless the source names exactly one version.

    Wheels are built after install_requirements.py has run, so that file decides. torch_pin.py has
    disagreed with it, and counts only for the constants that it imports.
    """
    installer = read("install_requirements.py")
    pins = set(_REQUIREMENT.findall(re.sub("#.*", "", installer)))
    if len(pins) != 1:
        return None
    version = _filled(pins.pop(), installer)
    if "{" in version:
        version = _filled(version, read("torch_pin.py"))
    return version if re.fullmatch(_VERSION, version) else None


def _filled(template: str, source: str) -> str:
    constants = dict(_CONSTANT.findall(source))
    return re.sub(r"\{(\w+)\}", lambda name: constants.get(name[1], name[0]), template)
