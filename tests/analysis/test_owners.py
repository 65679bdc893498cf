import pytest

from harness.analysis import Bisection, ChangeKind, explain
from harness.analysis.owners import bisect_answers
from harness.history import History
from harness.records import Metrics, Stage, Status
from tests.factories import failed, nightly, now, outcome, wrong


def frames(*packages):
    return "".join(f'  File "site-packages/{name}/a.py", line 1, in f\n' for name in packages)


def through(*packages, **fields):
    return failed(traceback=f"{frames(*packages)}RuntimeError: it broke", **fields)


def refused_by_an_operator(stage, *callers):
    files = ("nn/modules/module", "fx/graph_module", "_ops")
    calling = "".join(f'  File "site-packages/torch/{name}.py", line 1, in f\n' for name in files)
    traceback = f"{frames(*callers)}{calling}RuntimeError: it broke"
    return failed(traceback=traceback, stage=stage, flow_owner="executorch")


HANDLED = f"{frames('torch')}RuntimeError: no\n\nDuring handling of the above exception:\n\n"


@pytest.mark.parametrize(
    ("found", "owner"),
    [
        (through("torch", "executorch", stage=Stage.EXPORT), "executorch"),
        (through("executorch", "coremltools", "torch", "sympy"), "torch"),
        (refused_by_an_operator(Stage.QUANTIZE), "executorch"),
        (refused_by_an_operator(Stage.LOWER, "executorch", "coremltools"), "coremltools"),
        (refused_by_an_operator(Stage.LOWER, "executorch", "torch"), "torch"),
        (refused_by_an_operator(Stage.EXPORT), "torch"),
        (through("torch", "torch_xla"), "torch-xla"),
        (through("torch", "transformers", extra_versions={"transformers": "5"}), "transformers"),
        (failed(traceback=HANDLED + through("executorch").failure.traceback), "executorch"),
        (through("torch", stage=Stage.COMPARE, flow_owner="executorch"), "executorch"),
        (through("torch", kind="SIGSEGV", stage=Stage.RUN, flow_owner="tvm"), "tvm"),
        (failed(kind="SIGSEGV", stage=Stage.EXPORT, flow_owner="executorch"), "torch"),
        (through("executorch", flow="ours", in_own_flow=True), "the flow ours"),
        (wrong(metrics=Metrics(seconds={"compile": 1})), "torch"),
        (through("torch", status=Status.ERROR), "the case"),
        (failed(kind="ProbeLost", status=Status.ERROR, reuse_key=None), "the machine"),
    ],
)
def test_the_guess(found, owner):
    assert explain(found).owner == owner


def bisection(night, package):
    ends = {"before": nightly(night - 1), "after": nightly(night), "package": package}
    cell = {"case": "add", "flow": "portable", "kind": ChangeKind.REGRESSION}
    return Bisection(id=package, created=now(), **cell, **ends)


def test_every_command_names_the_package_that_a_bisect_found(history, harness, tmp_path):
    history.add(outcome(on=nightly(1)), wrong(on=nightly(2)))
    with history.writing() as writer:
        writer.add_bisection(bisection(2, "torchao"))
    assert "owner   torchao" in harness("show", "add")[1]
    assert "owner: torchao" in harness("diff", nightly(1).name, nightly(2).name)[1]
    harness("report")
    pages = "".join(page.read_text() for page in tmp_path.glob("reports/**/*.html"))
    assert pages.count("owner: ") == pages.count("owner: torchao") > 1


def test_a_bisect_overrides_the_guess_for_each_time_that_its_cause_came(tmp_path):
    with History.open(tmp_path / "results.db") as history:
        with history.writing() as writer:
            writer.add_outcome(wrong(on=nightly(2)))
            writer.add_outcome(wrong(on=nightly(8)))
        answers = bisect_answers(history, [bisection(2, "torch"), bisection(8, "torchao")])
    assert explain(wrong("other", on=nightly(3)), answers).owner == "torch"
    assert explain(wrong(on=nightly(9), diverges_at="aten.sin"), answers).owner == "torchao"
    assert explain(wrong(on=nightly(9), operator="aten.mul"), answers).owner == "executorch"
