import pytest

from harness.history import History


@pytest.fixture
def history(tmp_path):
    """An empty one, where a project in `tmp_path` has it."""
    with History.open(tmp_path / "results" / "results.db") as opened:
        yield opened
