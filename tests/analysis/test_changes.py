import pytest

from harness.analysis import change, metric_regressions, settle
from harness.records import Metrics, Stage, Status
from tests.factories import confirmed, failed, info, outcome, stack, wrong


def timeout(seconds=10, **fields):
    own = {
        "status": Status.TIMEOUT,
        "reuse_key": None,
        "metrics": Metrics(seconds={"run": seconds}),
    }
    return failed(kind="Timeout", **own | fields)


def machine_fault(**fields):
    return failed(kind="OSError", status=Status.ERROR, stage=Stage.EAGER, reuse_key=None, **fields)


STATES = {
    "passed": outcome(),
    "eager": failed(status=Status.ERROR, stage=Stage.EAGER),
    "lower": failed(),
    "lower2": failed(message="something else"),
    "load": failed(stage=Stage.LOAD),
    "run": failed(stage=Stage.RUN),
    "skipped": outcome(status=Status.SKIPPED),
    "machine": machine_fault(),
}
# Rows are before and columns after, in the order above.
TABLE = ["-rrrrr--", "f-dddd--", "fr-ddd--", "frd-dd--", "frrr----", "frrr----", "-" * 8, "-" * 8]


def test_the_table():
    def letter(before, after):
        found = change(before, after)
        return found.kind[0] if found else "-"

    assert ["".join(letter(a, b) for b in STATES.values()) for a in STATES.values()] == TABLE


def test_what_is_no_change():
    assert change(outcome(), failed(info=info(revision="edited"))) is None
    assert change(timeout(stage=Stage.RUN), timeout(stage=Stage.LOWER)) is None
    assert change(wrong(error=0.001), wrong(error=0.004)) is None
    on_a_mac = wrong(on=stack(platform="macos-arm64"))
    assert change(on_a_mac, outcome(status=Status.LOWERED)) is None


def test_a_much_worse_result_is_a_different_failure():
    assert change(wrong(error=0.001), wrong(error=0.5)).kind == "different"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"delegated": {"a": 1, "b": 1}},
            {"delegated": {"a": 1}, "undelegated": {"b": 1}},
            "b left",
        ),
        ({"delegated": {"linear": 1}}, {"undelegated": {"addmm": 1}}, "linear left"),
        ({"delegated": {"a": 2}}, {"delegated": {"fused": 1}}, None),
        ({"partitions": 1}, {"partitions": 2}, "partitions rose"),
        ({"partitions": 1}, {"partitions": 2, "delegated": {"a": 1}}, None),
        ({"pte_size": 100_000}, {"pte_size": 110_000}, ".pte size grew"),
        ({"pte_size": 1000}, {"pte_size": 1200}, None),
        ({"planned_memory": 0}, {"planned_memory": 4096}, "planned memory grew"),
        ({"sqnr": 60}, {"sqnr": 40}, "SQNR fell"),
        ({"sqnr": 150}, {"sqnr": 125}, None),
    ],
)
def test_metrics(old, new, expected):
    found = metric_regressions(outcome(metrics=Metrics(**old)), outcome(metrics=Metrics(**new)))
    assert [expected in str(one) for one in found] == ([True] if expected else [])


def slow_pass(**fields):
    return outcome(metrics=Metrics(seconds={"run": 20}), **fields)


@pytest.mark.parametrize(
    ("runs", "winner", "standing"),
    [
        ([failed(fresh=True)], 0, None),
        ([failed(), failed(fresh=True)], 1, "confirmed"),
        ([failed(), outcome(fresh=True)], 1, None),
        ([failed(), *confirmed(outcome(fresh=True))], 2, "confirmed"),
        ([outcome(), *confirmed(failed(fresh=True)), outcome()], 3, "disputed"),
        ([outcome(), failed()], 1, "disputed"),
        ([failed(fresh=True), outcome(fresh=True)], 0, "flaky"),
        ([*confirmed(failed()), *confirmed(outcome(fresh=True))], 3, "confirmed"),
        ([*confirmed(failed()), machine_fault(fresh=True)], 1, "confirmed"),
        ([failed(fresh=True), failed(reused_from="1.6.0")], 0, None),
        ([outcome(), machine_fault(info=info(revision="edited"))], 1, None),
        ([failed(fresh=True), outcome(info=info(revision="edited"))], 1, None),
        ([failed(fresh=True), outcome(fresh=True, reuse_key="newer harness")], 1, None),
        ([failed(fresh=True, reuse_key="a.b"), outcome(fresh=True, reuse_key="a.c")], 1, None),
        ([failed(fresh=True, reuse_key="a"), outcome(fresh=True, reuse_key="a.c")], 0, "flaky"),
        ([wrong(fresh=True, diverges_at="aten.sin"), wrong(fresh=True)], 1, "confirmed"),
        ([wrong(), wrong(diverges_at="aten.sin")], 1, None),
        ([wrong(fresh=True, diverges_at=name) for name in ("aten.sin", "aten.cos")], 1, "flaky"),
        ([timeout(fresh=True), slow_pass(fresh=True)], 1, None),
        ([timeout(60, fresh=True), slow_pass(fresh=True)], 0, "flaky"),
    ],
)
def test_settling(runs, winner, standing):
    verdict = settle(reversed(runs))
    assert verdict.outcome is runs[winner]
    flags = [name for name in ("confirmed", "disputed", "flaky") if getattr(verdict, name)]
    assert flags == ([standing] if standing else [])
