from pathlib import Path

import pytest

from tests.runner.cli import Scratch

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("comparison"))
    scratch.copy_cases(Path(__file__).with_name("comparison"))
    return scratch


@pytest.fixture(scope="module")
def ran(scratch):
    return scratch.run()


@pytest.fixture(scope="module")
def failures(scratch, ran):
    return {outcome.case: outcome.failure for outcome in scratch.stored()}


def named(ran, prefix):
    found = {o["case"]: o for o in ran.outcomes if o["case"].startswith(prefix)}
    assert found
    return found


def test_rounding_differences_pass(ran):
    outcomes = named(ran, "right_").items()
    assert {c: o["message"] for c, o in outcomes if o["status"] != "passed" or o["vacuous"]} == {}
    assert ran.one("right_unused_draw")["message"] is None


def test_unspecified_values_pass_and_say_so(ran):
    reasons = {
        "free_random": "random values",
        "free_coin": "random values",
        "free_python": "random values",
        "free_empty": "uninitialized values",
        "free_ties": "ties",
        "free_many_ties": "ties",
        "free_normal": "random values",
        "free_rare": "random values",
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
    reasons = {
        "vacuous_zeros": "all zero",
        "vacuous_nan": "NaN",
        "vacuous_empty": "empty",
        "vacuous_noise": "rounding could move",
        "free_normal": "random values could move",
        "sound_but_hidden[unseen]": "a program that returns it crashes",
    }
    for case, reason in reasons.items():
        outcome = ran.one(case)
        assert (outcome["status"], outcome["vacuous"]) == ("passed", True), outcome
        assert reason in outcome["message"]


def test_every_wrong_output_of_every_call_is_stored(failures):
    wrong = failures["wrong_twice"].wrong_outputs
    assert [(w.call, w.output) for w in wrong] == [(1, "0"), (1, "2"), (2, "0"), (2, "2")]
    assert [w.max_error for w in wrong] == pytest.approx([1, 3, 1, 3])


def test_one_bug_is_traced_to_its_operator_wherever_it_sits(ran, failures):
    found = {case: failures[case].diverges_at for case in named(ran, "sigmoid")}
    assert list(found.values()) == ["aten.sigmoid"] * 4, found


def test_values_that_the_outputs_hide_are_compared_too(ran):
    for case in ("sigmoid[hidden]", "faint_attention"):
        assert ran.one(case)["message"].startswith("wrong values in output <")
    sound = ran.one("sound_but_hidden[seen]")
    assert (sound["status"], sound["vacuous"]) == ("passed", False)
    assert "intermediate values were compared" in sound["message"]


def test_a_model_that_changes_its_state_gets_a_second_call(ran):
    assert "of call 2" in ran.one("sigmoid_in_the_state")["message"]


def test_sound_quantized_models_pass_however_they_were_made(ran):
    for case in ("quantized_labels", "quantized_by_torchao"):
        assert (ran.one(case)["status"], ran.one(case)["vacuous"]) == ("passed", False)


def test_a_model_that_quantization_ruined_fails_unless_the_case_allows_it(ran):
    assert ran.one("ruined[default]")["message"].startswith("ruined by quantization")
    assert ran.one("ruined[own-check]")["message"].startswith("failed the case's check")
    assert ran.one("ruined[own-floor]")["status"] == "passed"


def test_dynamic_dimensions_are_called_at_three_more_sizes(ran):
    assert "size differs from the example" in ran.one("wrong_at_the_maximum")["message"]
    assert "of 21 elements" in ran.one("wrong_when_odd")["message"]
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
