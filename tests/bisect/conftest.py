import functools

import pytest

from tests.bisect.fake_engine import FakeEngine


@pytest.fixture
def lane(history):
    return functools.partial(FakeEngine, history)
