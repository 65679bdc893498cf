from pathlib import Path

import pytest

from tests.runner.cli import Scratch

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("comparison"))
    scratch.copy_cases(Path(__file__).with_name("comparison"))
    return scratch.run()


def named(ran, prefix):
    found = {o["case"]: o for o in ran.outcomes if o["case"].startswith(prefix)}
    assert found
    return found


def test_rounding_differences_pass(ran):
    outcomes = named(ran, "right_").items()
    assert {c: o["message"] for c, o in outcomes if o["status"] != "passed" or o["vacuous"]} == {}


def test_unspecified_values_pass_and_say_so(ran):
    reasons = {
        "free_random": "random values",
        "free_coin": "random values",
        "free_python": "random values",
        "free_empty": "uninitialized values",
        "free_ties": "ties",
        "free_order": "unspecified order",
        "free_duplicates": "writes to one position",
    }
    for case, outcome in named(ran, "free_").items():
        assert outcome["status"] == "passed", outcome
        assert reasons[case] in outcome["message"]


@pytest.mark.parametrize(
    ("prefix", "what"),
    [
        ("wrong_", "wrong values"),
        ("nan_", "misplaced NaN or infinity"),
        ("shape", "wrong shape"),
        ("dtype", "wrong dtype"),
        ("structure_", "wrong structure"),
    ],
)
def test_wrong_results_fail(ran, prefix, what):
    for case, outcome in named(ran, prefix).items():
        assert (outcome["status"], outcome["stage"]) == ("failed", "compare"), case
        assert outcome["message"].startswith(what), case


def test_the_first_wrong_call_and_output_are_named(ran):
    assert "output 0 of call 2" in ran.one("wrong_second_call")["message"]
    assert "output 1 of call 1" in ran.one("wrong_beside_random")["message"]
    assert "<input0>" in ran.one("wrong_lost_mutation")["message"]


def test_a_comparison_that_could_not_fail_is_flagged(ran):
    for outcome in [*named(ran, "vacuous_").values(), ran.one("free_random")]:
        assert (outcome["status"], outcome["vacuous"]) == ("passed", True)


def test_dynamic_dimensions_are_called_at_three_more_sizes(ran):
    assert "size differs from the example" in ran.one("wrong_at_the_maximum")["message"]
    even = ran.one("even_sizes")
    assert (even["status"], even["metrics"]["calls"]) == ("passed", 4)


def test_a_size_that_the_programs_guards_refuse_is_left_out(ran):
    outcome = ran.one("guarded_sizes")
    assert outcome["status"] == "passed", outcome
    assert "export's guards refuse" in outcome["message"]


def test_nested_keyword_and_mutated_inputs_and_a_second_method(ran):
    nested = ran.one("nested")
    assert (nested["status"], nested["metrics"]["calls"]) == ("passed", 3), nested


def test_flows(ran):
    for flow in ("xnnpack-to-backend", "saved", "compile"):
        assert ran.verdict("add", flow) == ("passed", "compare")
    assert ran.one("add", "saved")["metrics"]["delegated"] == {"aten.add": 1}
    assert ran.one("add", "coreml-whole-module")["metrics"]["partitions"] == 1
    assert ran.verdict("add", "doubling") == ("failed", "compare")


@pytest.mark.parametrize("flow", ["xnnpack-int8", "xnnpack-int8-dynamic"])
def test_quantized_flows_are_judged_against_the_quantized_model(ran, flow):
    outcome = ran.one("quantized", flow)
    assert outcome["status"] == "passed", outcome
    assert 20 < outcome["metrics"]["float_sqnr"] < 60


def test_a_faulty_case_is_an_error_and_a_newer_one_is_skipped(ran):
    assert ran.verdict("inputs_not_a_tuple") == ("error", "build")
    assert "write a tuple" in ran.one("inputs_not_a_tuple")["message"]
    assert [outcome["status"] for outcome in named(ran, "faulty").values()] == ["error"] * 3
    assert ran.one("from_the_future", "portable")["status"] == "skipped"
    assert ran.code == 2
