import functools

import pytest

from harness.history import History
from tests.bisect.fake_engine import FakeEngine


@pytest.fixture
def history(tmp_path):
    with History.open(tmp_path / "results.db") as opened:
        yield opened


@pytest.fixture
def lane(history):
    return functools.partial(FakeEngine, history)
