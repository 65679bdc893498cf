import pytest

from tests.report import histories


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return histories.render(tmp_path_factory.mktemp("eventful"), histories.eventful())


@pytest.fixture(scope="session")
def hostile_site(tmp_path_factory):
    return histories.render(tmp_path_factory.mktemp("hostile"), histories.hostile())
