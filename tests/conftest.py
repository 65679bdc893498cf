import sys

import pytest

from harness.cli.main import main
from harness.history import History
from tests.stacks.github_server import GitHubServer
from tests.stacks.index_server import IndexServer
from tests.stacks.world import World, publish_releases


@pytest.fixture
def history(tmp_path):
    """An empty one, where a project in `tmp_path` has it."""
    with History.open(tmp_path / "results" / "results.db") as opened:
        yield opened


@pytest.fixture
def harness(tmp_path, monkeypatch, capsys):
    """Runs a command in `tmp_path`, and gives its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["harness", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def world(tmp_path, monkeypatch):
    with IndexServer() as index, GitHubServer() as github:
        publish_releases(index)
        made = World(tmp_path, index, github)
        for name in ("UV_CACHE_DIR", "HARNESS_CPU_WHEELS", "GITHUB_TOKEN", "GH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HARNESS_CACHE", str(made.cache))
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.pypi)
        monkeypatch.setenv("HARNESS_NIGHTLY_INDEX", index.nightly)
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.chdir(made.root)
        yield made
