"""What the comparison did, as opposed to the stack, is no change."""

import pytest

from harness.analysis import ChangeKind, change, metric_regressions
from harness.analysis.metrics import DEFAULT_THRESHOLDS
from harness.analysis.pairs import Apart, compare_cell
from harness.records import Metrics, Stage
from tests.factories import failed, outcome, wrong

NEW = Metrics(rules=1, max_error=0.001)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (outcome(), wrong(metrics=NEW)),
        (outcome(), failed(stage=Stage.RUN, metrics=NEW)),
        (wrong(), outcome(metrics=NEW)),
        (wrong(), wrong(metrics=NEW, operator="aten.mul")),
    ],
)
def test_a_verdict_by_other_rules_is_not_compared(before, after):
    assert change(before, after) is None
    assert compare_cell([before], [after], DEFAULT_THRESHOLDS) is Apart.EDITED


def test_what_no_rule_decides_is_still_compared():
    assert change(outcome(), failed()).kind == ChangeKind.REGRESSION
    assert change(failed(), outcome(metrics=NEW)).kind == ChangeKind.FIX
    before = outcome(metrics=Metrics(pte_size=1000, sqnr=60))
    after = outcome(metrics=Metrics(pte_size=9000, sqnr=20, rules=1))
    assert [found.metric for found in metric_regressions(before, after)] == ["pte_size"]


@pytest.mark.parametrize("before", [wrong(), failed()])
def test_a_vacuous_pass_is_never_a_fix(before):
    assert change(before, outcome()).kind == ChangeKind.FIX
    assert change(before, outcome(vacuous=True)) is None


def test_a_cost_that_the_flow_measures_regresses_when_it_grows():
    before, same, worse = (outcome(metrics=Metrics(of_flow={"sram": n})) for n in (100, 104, 120))
    assert not metric_regressions(before, same)
    assert list(map(str, metric_regressions(before, worse))) == ["sram grew from 100 to 120"]
