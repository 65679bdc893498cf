import pytest

from tests.runner.cli import Scratch


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)
