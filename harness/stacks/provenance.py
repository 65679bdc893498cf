"""From a wheel to the commit that it was built from, and to the nightlies that equal it."""

import logging
import re
from pathlib import Path

import msgspec

from harness.digests import digest
from harness.errors import HarnessError
from harness.files import write_atomically
from harness.packages import REPOSITORIES
from harness.records import Stack
from harness.stacks.model import Lock, Overlay, Package
from harness.stacks.names import NIGHTLY_LANES
from harness.stacks.settings import StackConfig

_log = logging.getLogger(__name__)
_ROLL_UP = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")


def stamped_hash(version_py: str) -> str:
    found = re.search(r"""^git_version\b[^=\n]*=\s*['"]([0-9a-f]{7,40})['"]""", version_py, re.M)
    return found[1] if found else ""


def look_up_commits(config: StackConfig, lock: Lock) -> None:
    """Record the main-branch commit behind each nightly wheel, as far as GitHub answers."""
    for package in lock.packages:
        wheel = package.wheel
        if not (wheel and wheel.source == "nightly" and wheel.git_hash):
            continue
        file = _commit_file(config, wheel.git_hash)
        if package.name in REPOSITORIES and not file.exists():
            try:
                commit = _main_commit(REPOSITORIES[package.name], wheel.git_hash)
            except HarnessError as error:
                _log.warning("%s: main commits are unknown for now: %s", lock.name, error)
                return
            if commit:
                write_atomically(file, f"{commit}\n".encode())


def _main_commit(repository: str, git_hash: str) -> str | None:
    from harness.github import GitHub, GitHubError

    try:
        github = GitHub(timeout=10, retries=1, longest_wait=5)
        commit = github.get(f"/repos/{repository}/commits/{git_hash}")
    except GitHubError as error:
        if error.code in (404, 422):
            return None
        raise
    return rolled_up(commit["commit"]["message"]) or git_hash


def rolled_up(message: str) -> str | None:
    """The main-branch commit that a commit of the nightly branch repeats."""
    found = _ROLL_UP.match(message)
    return found[1] if found else None


def _commit_file(config: StackConfig, git_hash: str) -> Path:
    return config.pins / "commits" / f"{git_hash}.txt"


def describe(config: StackConfig, lock: Lock, installed_hashes: dict[str, str]) -> Stack:
    stamped = {p.name: p.wheel.git_hash for p in lock.packages if p.wheel and p.wheel.git_hash}
    main_commits = {
        name: file.read_text(encoding="utf-8-sig").strip()
        for name, git_hash in stamped.items()
        if (file := _commit_file(config, git_hash)).is_file()
    }
    contents = [_contents(package, main_commits) for package in lock.packages]
    return Stack(
        key=lock.key,
        name=lock.name,
        lane=lock.lane,
        order=lock.order,
        day=lock.day,
        platform=lock.platform,
        python=lock.python,
        versions=lock.versions,
        git_hashes=installed_hashes | stamped,
        main_commits=main_commits,
        content_key=(
            digest(lock.platform, lock.python, contents) if lock.lane in NIGHTLY_LANES else None
        ),
    )


def describe_overlay(lock: Lock, overlay: Overlay, carrier: Stack) -> Stack:
    def with_commit(commits: dict[str, str]) -> dict[str, str]:
        others = {name: commit for name, commit in commits.items() if name != overlay.package}
        return others | ({overlay.package: overlay.commit} if overlay.commit else {})

    return msgspec.structs.replace(
        carrier,
        key=lock.key,
        name=lock.name,
        lane=None,
        order=(),
        git_hashes=with_commit(carrier.git_hashes),
        main_commits=with_commit(carrier.main_commits),
        content_key=lock.environment_key,
    )


def _contents(package: Package, main_commits: dict[str, str]) -> object:
    wheel = package.wheel
    # Only a commit vouches for compiled code, which differs in every build.
    if wheel and wheel.source == "nightly" and wheel.git_hash:
        return package.name, main_commits.get(package.name, wheel.git_hash), wheel.python_files
    return package.identity
