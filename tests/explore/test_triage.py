"""Which failures explore drops, and which come first."""

import pytest

from harness.analysis import KnownFailures
from harness.analysis.accepting import Accepted, entries_for
from harness.explore.triage import Harm, is_borderline
from harness.nightly.exploring import baseline_for
from harness.records import Stage, Status
from tests.factories import failed, nightly, stack, wrong


def at_run(message):
    return failed(message=f"method->execute() failed with error 0x{message}", stage=Stage.RUN)


@pytest.mark.parametrize(
    ("outcome", "harm"),
    [
        (wrong(), Harm.WRONG_RESULT),
        (failed(kind="SIGSEGV", message="", status=Status.CRASHED), Harm.CRASH),
        (failed(kind="IndexError", message="tuple index out of range"), Harm.ERROR),
        (at_run("12: Index -1 out of range for tensor with size 3"), Harm.ERROR),
        (
            at_run("12: Check failed (all_contiguous): tensors have different dim orders"),
            Harm.REFUSAL,
        ),
        (failed(message="Operator aten.cummax is not in Core ATen opset"), Harm.REFUSAL),
        (
            failed(message="not supported", traceback='  File "a.py", line 1, in preprocess\n'),
            Harm.ERROR,
        ),
    ],
)
def test_harm(outcome, harm):
    assert Harm.of(outcome) is harm


def test_a_cause_is_known_from_any_case_but_only_at_its_operator_and_on_its_versions():
    known = KnownFailures(entries_for([Accepted(wrong("other", diverges_at="aten.gelu"))]))
    here = wrong("new", diverges_at="aten.gelu")

    assert known.has_cause(here)
    assert not known.has_cause(wrong("new", diverges_at="aten.tanh"))
    assert not known.has_cause(wrong("new", on=stack("1.5.1"), diverges_at="aten.gelu"))
    assert known.has_cause(here, new_since=stack("1.5.1"))
    # The entry held on the baseline too, so it is not what broke a program that worked there.
    assert not known.has_cause(here, new_since=stack("1.6.0"))


def test_a_nights_baseline_is_up_to_a_week_old():
    assert baseline_for(nightly(20), [nightly(n) for n in (19, 14, 13, 12)]).day == nightly(13).day
    assert baseline_for(nightly(20), [nightly(5), nightly(4)]).day == nightly(5).day


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("got -3.3199215, expected -3.3199279, allowed 5e-06", True),
        ("got -3.3199215, expected -3.3199479, allowed 5e-06", False),
        ("got 1, expected -2", False),
        ("got True, expected False, allowed 0", False),
    ],
)
def test_only_a_near_miss_is_borderline(values, expected):
    message = f"wrong values in output 0 of call 1: 2 of 9 elements differ; at [1, 4] {values}"
    assert is_borderline(message) is expected
