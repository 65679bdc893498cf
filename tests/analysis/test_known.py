import pytest

from harness.analysis import KnownFailures, change
from harness.analysis.accepting import Accepted, entries_for, write_entries
from harness.errors import UsageError
from harness.records import Metrics, Stage, Status, WrongOutput
from tests.factories import canary, failed, nightly, outcome, stack, wrong

ENTRY = """# Why we live with it.
[[failure]]
versions = "executorch>=1.6.0,<1.7.0"
stage = "load"
error = "RuntimeError"
message = "size 12 of <any> is wrong"  # pasted
cases = ["net[*]", "op[a]"]
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "known.toml"


def accept(file, *outcomes):
    write_entries(file, entries_for(map(Accepted, outcomes)))
    return KnownFailures.load(file)


def sized(case="op[a]", **fields):
    return failed(case, **{"message": "size 7 of x is wrong", "stage": Stage.RUN} | fields)


def unsupported(name, flow="portable", operator=None):
    return failed(name, flow, message=f"Operator aten.{operator or name}.default is not supported")


def test_an_entry_covers_its_own_failure_only(file):
    file.write_text(ENTRY)
    known = KnownFailures.load(file)
    for covered in (sized(), sized("net[bf16]"), sized(on=canary()), sized(on=nightly())):
        assert known.accepting(covered)
    for new in (
        sized("opa"),
        sized(on=stack("1.5.1")),
        sized(on=stack("1.7.0")),
        sized(message="another text"),
        sized(stage=Stage.LOWER),
        sized(status=Status.ERROR),
    ):
        assert not known.accepting(new)


def test_an_entry_is_fixed_only_by_a_run_that_got_past_its_stage(file):
    file.write_text(ENTRY)
    known = KnownFailures.load(file)
    assert known.fixed(outcome("op[a]")) == known.entries
    assert known.fixed(outcome("op[a]", status=Status.LOWERED)) == []
    assert known.fixed(outcome("op[a]", on=stack("1.7.0"))) == []


def test_a_much_worse_result_is_new(file):
    known = accept(file, wrong(error=5e-4))
    assert known.accepting(wrong(error=2e-3))
    assert not known.accepting(wrong(error=0.1))
    assert not known.accepting(wrong(error=5e-4, operator="aten.mul"))


def test_what_only_the_canary_has_is_not_accepted_on_its_release(file):
    known = accept(file, failed(on=canary()))
    assert known.accepting(failed(on=canary()))
    assert not known.accepting(failed())


def test_unsupported_operators_share_one_entry_and_stay_apart(file):
    accept(file, *(unsupported(f"op{n}") for n in range(200)))
    known = accept(file, unsupported("late"), unsupported("op1[fp16]", operator="op1"))
    assert len(known.entries) == 1
    assert len(file.read_text().splitlines()) < 220
    assert all(known.accepting(unsupported(name)) for name in ("op7", "late"))
    assert not known.accepting(unsupported("op7", operator="op8"))
    assert not known.accepting(unsupported("op7", "xnnpack"))


def test_comments_and_line_ends_are_kept(file):
    original = f"{ENTRY}# The end.\n".replace("\n", "\r\n").encode()
    file.write_bytes(b"\xef\xbb\xbf" + original)
    accept(file, failed("one"))
    known = accept(file, failed("two"))
    assert file.read_bytes().startswith(original)
    assert known.entries[1].cases == ("one", "two")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (ENTRY.replace("cases", "case"), "unknown field `case`"),
        (ENTRY.replace(">=", "=>"), "not a bound"),
        ("version = 2\nnovelty = 1", "newer harness"),
        ("[[failure", "not valid"),
    ],
)
def test_a_faulty_file_is_refused_and_untouched(file, text, complaint):
    file.write_text(text)
    with pytest.raises(UsageError, match=complaint):
        accept(file, failed())
    assert file.read_text() == text


@pytest.mark.parametrize("odd", [failed(message="no value for u1_2"), wrong(error=1.7e308)])
def test_what_is_accepted_is_covered(file, odd):
    assert accept(file, odd).accepting(odd)


def test_a_file_with_bare_carriage_returns_is_added_to(file):
    file.write_bytes(ENTRY.replace("\n", "\r").encode())
    assert len(accept(file, failed()).entries) == 2


def off(call=1, output="0", error=0.01, problem="wrong values"):
    return WrongOutput(call=call, output=output, problem=problem, max_error=error)


def outputs(*all_wrong, **fields):
    return wrong(error=max(o.max_error or 0 for o in all_wrong), wrong_outputs=all_wrong, **fields)


def raised(file="a/passes.py", line=1, function="fuse", source="raise ValueError(text)"):
    frame = f'  File "site-packages/executorch/{file}", line {line}, in {function}\n    {source}'
    return failed(kind="ValueError", traceback=f"{frame}\nValueError: it broke")


def stopped(calls, **fields):
    return failed(stage=Stage.RUN, metrics=Metrics(calls=calls), **fields)


NAN = off(output="1", error=None, problem="misplaced NaN or infinity")
TWO = outputs(off(), off(output="1", error=5))


@pytest.mark.parametrize(
    ("before", "after", "is_covered"),
    [
        (TWO, outputs(off(error=0.015)), True),
        (TWO, outputs(off(error=0.03), off(output="1", error=5)), False),
        (TWO, outputs(off(), NAN), False),
        (TWO, outputs(off(), off(call=2)), False),
        (raised(), raised("b/passes.py", line=9), True),
        (raised(), raised(function="lay_out"), False),
        (raised(), raised("a/other.py"), False),
        (raised(), raised(source="int(text)"), False),
        (stopped(1), stopped(2), True),
        (stopped(1), stopped(0), False),
        (stopped(1), stopped(1, wrong_outputs=(off(),)), False),
        (outputs(off(), diverges_at="aten.sin"), outputs(off(), diverges_at="aten.cos"), False),
        (outputs(off(), diverges_at="aten.sin"), outputs(off()), True),
        # Stored before outputs were listed and the diverging operator was looked for.
        (wrong(error=0.01), outputs(off(), off(call=2, error=5), diverges_at="aten.sin"), True),
        (wrong(error=0.01), outputs(off(error=0.2), diverges_at="aten.sin"), False),
        (outputs(off(), diverges_at="aten.sin"), wrong(error=0.01), True),
    ],
)
def test_an_entry_covers_what_is_no_change(file, before, after, is_covered):
    known = accept(file, before)
    assert known.accepting(before)
    assert bool(known.accepting(after)) == is_covered
    assert (change(before, after) is None) == is_covered


def test_an_entry_without_outputs_does_not_hide_a_nan(file):
    assert not accept(file, wrong(error=0.01)).accepting(outputs(off(), NAN))
