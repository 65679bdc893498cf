import sys

import pytest

from harness.cli.main import main
from tests.report import histories


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return histories.render(tmp_path_factory.mktemp("eventful"), histories.eventful())


@pytest.fixture(scope="session")
def hostile_site(tmp_path_factory):
    return histories.render(tmp_path_factory.mktemp("hostile"), histories.hostile())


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
