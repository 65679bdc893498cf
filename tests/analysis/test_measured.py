"""Latency and memory compare only between programs that were measured beside each other."""

import pytest

from harness.analysis import metric_regressions
from harness.analysis.budgets import Budget
from harness.analysis.commands import command_for
from harness.cli import before_after
from harness.records import Metrics, Status
from tests import factories as make

OLD, NEW, THIRD = make.stack("1.5.1"), make.stack("1.6.0"), make.stack("1.7.0")


def measured(on, latency, memory=10**7, beside=(), **more):
    others = {stack.key: (figure, 10**7) for stack, figure in beside}
    metrics = Metrics(latency_ms=latency, runtime_memory=memory, beside=others, **more)
    return make.outcome(on=on, metrics=metrics)


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (measured(OLD, 1), measured(NEW, 50, 4 * 10**7), []),
        (measured(OLD, 1), measured(NEW, 50, beside=[(OLD, 49)]), []),
        (measured(OLD, 99), measured(NEW, 12, beside=[(OLD, 10)]), ["latency_ms"]),
        (measured(OLD, 10, beside=[(NEW, 12)]), measured(NEW, 1), ["latency_ms"]),
        (measured(OLD, 1, beside=[(THIRD, 2)]), measured(NEW, 5, beside=[(THIRD, 10)]), []),
        (
            measured(OLD, 1, beside=[(THIRD, 2)]),
            measured(NEW, 1, beside=[(THIRD, 1)]),
            ["latency_ms"],
        ),
        (measured(OLD, 1), measured(NEW, 1, 2 * 10**7, [(OLD, 1)]), ["runtime_memory"]),
    ],
)
def test_a_verdict_needs_a_common_measure(before, after, worse):
    assert [found.metric for found in metric_regressions(before, after)] == worse


def test_a_budget_that_cannot_be_checked_is_no_pass():
    budget = Budget(latency_ms=5, delegated_share=0.9)
    metrics = Metrics(delegated={"a": 1}, undelegated={"b": 1})
    assert list(budget.breaches(make.outcome(metrics=metrics))) == [
        "delegated_share is 0.5, and its budget is 0.9",
        "latency_ms has a budget, and was not measured",
    ]
    assert len(list(budget.breaches(make.outcome(metrics=metrics, status=Status.LOWERED)))) == 1


def test_the_table_shows_gains_too():
    pair = measured(OLD, 9, pte_size=2000), measured(NEW, 5, beside=[(OLD, 10)], pte_size=2000)
    (header, row), _ = before_after.rows([pair], everything=False)
    assert dict(zip(header, row, strict=True))["latency"] == "10 ms -> 5 ms (-50%)"
    assert "->" not in row[header.index("size")]


def test_the_command_that_repeats_a_measured_cell_measures_it():
    assert command_for("bisect", measured(NEW, 1), "--to", "1.6.0").endswith(" 1.6.0 --measure")
    assert "--measure" not in command_for("bisect", make.outcome(), "--to", "1.6.0")
