"""Which changes get a fresh process, over nights that are made up."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.history import History
from harness.project import Project
from harness.runner.confirming import confirm_changes
from harness.runner.results import Result, StackResult
from tests import factories as make


def run_fresh_on_the_third_night(tmp_path, second_night_was_confirmed):
    tonight = make.failed(on=make.nightly(3))
    asked = []

    def confirm(doubted):
        asked.extend(doubted[None])
        return {}

    with History.open(tmp_path / "results.db") as history:
        history.add(make.outcome(on=make.nightly(1)), tonight)
        second = make.failed(on=make.nightly(2))
        history.add(*make.confirmed(second) if second_night_was_confirmed else [second])
        result = StackResult(tonight.stack, {tonight.cell: Result(tonight, file=Path())})
        confirm_changes(
            SimpleNamespace(project=Project.find(tmp_path), history=history, confirm=confirm),
            None,
            result,
        )
    return asked == [tonight.cell]


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_change_is_confirmed_once_even_if_its_own_night_died_first(tmp_path, confirmed):
    assert run_fresh_on_the_third_night(tmp_path, confirmed) != confirmed
