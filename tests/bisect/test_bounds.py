"""Where the bounds and the cells come from."""

from pathlib import Path

import pytest

from harness.analysis import Thresholds
from harness.bisect import bounds
from harness.bisect.driver import Bisector, SearchRange
from harness.bisect.new_regressions import new_regressions
from harness.bisect.observations import Observations
from harness.errors import UsageError
from harness.project import Project
from harness.records import Lane
from harness.report import ReportData, files
from harness.runner.collect.selection import Selection
from harness.stacks import Pin, Stacks
from tests import factories as make
from tests.bisect.fake_engine import letters, name
from tests.runner.cli import ROOT, Scratch


def everything(outcome):
    return True


def test_new_takes_confirmed_regressions_widest_first_and_each_once(lane, history):
    cases = {f"wide{i}": letters("...AAA") for i in range(5)}
    others = {"narrow": "....BB", "unconfirmed": ".....C", "fixed": "DDD...", "old": "EEEEEE"}
    engine = lane(6, **cases, **{case: letters(text) for case, text in others.items()})
    for pin in (engine.pins[1], engine.pins[5]):
        engine.run(pin, None)
    engine._run_fresh(
        {engine.pins[5]: [(c, "portable") for c in ("wide4", "narrow", "fixed", "old")]}
    )

    def bisect_next():
        new = new_regressions(history, make.nightly(6), everything, Thresholds(), most_causes=1)
        search_range = new.search_range(engine)
        assert search_range.pins == engine.pins[1:]
        answer = Bisector(Observations(engine), search_range, Thresholds(), print).bisect()
        return new.left_out, {(f.cell[0], f.after.name) for f in answer.findings}

    assert bisect_next() == (1, {(case, name(4)) for case in ("wide0", "wide1", "wide4")})
    assert bisect_next() == (0, {("narrow", name(5))})
    assert new_regressions(history, make.nightly(6), everything, Thresholds(), 1).changes == []


def test_the_default_end_is_the_newest_stack_that_ran_the_selection(history):
    history.add(
        make.outcome("a", on=make.stack("1.5.1")),
        make.outcome("a", on=make.nightly(5)),
        make.outcome("a", on=make.nightly(2)),
        make.outcome("b", on=make.stack("1.6.0")),
    )
    assert bounds.newest_stored(history, None, lambda o: o.case == "a").name == name(5)
    assert bounds.newest_stored(history, Lane.RELEASE, lambda o: o.case == "a").name == "1.5.1"
    assert bounds.newest_stored(history, Lane.CANARY, everything) is None


@pytest.mark.parametrize(
    ("selection", "is_selected"),
    [
        (Selection(paths=(Path("/project/cases"),), keyword="gelu"), True),
        (Selection(paths=(Path("/project/other"),)), False),
        (Selection(flows=("xnnpack",)), False),
        (Selection(keyword="relu"), False),
    ],
)
def test_stored_outcomes_are_selected_as_cells_are(selection, is_selected):
    assert bounds.selected_by(selection, Path("/project"))(make.outcome("gelu")) is is_selected


def test_a_canary_follows_its_release():
    stacks = Stacks(Project.find(ROOT))
    canary = "executorch==1.6.0,torch==2.16.0"
    first, last = (stacks.one(spec, "--to") for spec in ("1.5.1", canary))
    assert [pin.name for pin in bounds.range_of(stacks, first, last).pins] == [
        "1.5.1",
        "1.6.0",
        canary,
    ]
    with pytest.raises(UsageError, match="both"):
        bounds.range_of(stacks, first, first)


def test_a_stack_in_no_lane_is_compared_with_the_other_end():
    stacks, release = Stacks(Project.find(ROOT)), Pin("1.6.0", Lane.RELEASE)
    wheel = Pin("executorch@dist/x.whl,torch==2.15.0")
    assert bounds.range_of(stacks, release, wheel).pins == [release, wheel]
    with pytest.raises(UsageError, match="no lane"):
        bounds.range_of(stacks, release, Pin("1.5.1:with:torch:from:1.6.0"))


def test_new_with_nothing_to_do_succeeds(tmp_path):
    scratch = Scratch(tmp_path)
    ran = scratch.harness("bisect", "--new", "--lane", "nightly", "--json", "--markdown", "a/b.md")
    assert (ran.code, '"changes": []' in ran.out) == (0, True), ran.err
    assert (tmp_path / "a/b.md").read_text() == "No new confirmed regression.\n"


def test_two_stacks_in_no_lane_are_enough_to_name_the_package(lane, history, tmp_path):
    engine = lane(2, case=letters(".A", "torch"))
    newer = engine.mix(*engine.pins, ["numpy", "torch"])
    answer = Bisector(
        Observations(engine), SearchRange([engine.pins[0], newer]), Thresholds(), print
    ).bisect()
    assert [(f.after.name, f.blame.package) for f in answer.findings] == [(newer.name, "torch")]
    assert "index.html" in dict(files(ReportData(history, Project.find(tmp_path))))
