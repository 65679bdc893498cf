"""The driver, from outcomes to answers."""

import functools
import itertools

import pytest

from harness.bisect.swaps import Blame
from harness.bisect.text import render
from harness.errors import ExitStatus
from harness.records import Metrics, Stage, Status
from tests import factories as make
from tests.bisect.fake_engine import failing, letters, name, sized


def found(answer):
    """Case, kind, and the two nights."""
    return [(f.cell[0], f.change.kind, f.before.day.day, f.after.day.day) for f in answer.findings]


def nights_run(engine):
    return [stack for stack in engine.installed if ":with:" not in stack]


def test_a_regression_is_located_confirmed_blamed_and_stored(lane, history):
    engine = lane(16, a=letters("..........AAAAAA"))
    answer = engine.bisect()
    (change,) = answer.document()["changes"]
    assert (change["kind"], change["before"], change["after"]) == ("regression", name(10), name(11))
    assert (change["package"], change["untested"]) == ("executorch", [])
    assert {stack for stack, _, fresh in engine.ran if fresh} == {name(10), name(11)}
    assert (answer.stacks_run, answer.swaps_run) == (len(nights_run(engine)), 1) == (6, 1)
    assert [(b.after.name, b.package) for b in history.bisections()] == [(name(11), "executorch")]


def test_history_answers_a_repeat_without_an_install(lane, history):
    engine = lane(12, a=letters("....AAAAAAAA", "torch"))
    engine.importable = lambda nights: nights["executorch"] <= nights["torch"] != 4
    first = engine.bisect().document()
    assert first["changes"][0]["untested"] == [name(4)]
    assert engine.bisect().document() == first | {"stacks_run": 0, "swaps_run": 0}
    assert engine.installed == []
    engine.bisect(swap=False)
    assert [bisection.package for bisection in history.bisections()] == ["torch"]


def test_a_killed_bisect_resumes(lane):
    def dying(build):
        if len(engine.ran) == 4:
            raise KeyboardInterrupt
        return steady(build)

    steady = letters("..........AAAAAA")
    engine = lane(16, a=dying)
    with pytest.raises(KeyboardInterrupt):
        engine.bisect()
    engine.cases["a"], done = steady, engine.ran[:3]
    assert found(engine.bisect()) == [("a", "regression", 10, 11)]
    assert not set(done) & set(engine.ran)


def test_cells_share_stacks_and_one_cell_confirms_a_cause(lane):
    same = letters("....AAAA")
    engine = lane(8, a=same, b=same, c=letters("BBBB...."), calm=letters("........"))
    answer = engine.bisect(swap=False)
    assert [kind for _, kind, *nights in found(answer) if nights == [4, 5]] == [
        *["regression"] * 2,
        "fix",
    ]
    assert answer.stacks_run <= 5
    assert sorted(case for _, case, fresh in engine.ran if fresh) == ["a", "a", "c", "c"]
    assert [stack for stack, case, _ in engine.ran if case == "calm"] == [name(8), name(1)]


def test_every_boundary_is_reported_with_the_right_words(lane):
    answer = lane(9, a=letters("..AAABB..")).bisect(scan=True)
    assert found(answer) == [
        ("a", "regression", 2, 3),
        ("a", "different", 5, 6),
        ("a", "fix", 7, 8),
    ]
    text = render(answer)
    for label, night in [
        ("Last good", 2),
        ("First bad", 3),
        ("Last with the old failure", 5),
        ("First with the new failure", 6),
        ("Last bad", 7),
        ("First good", 8),
    ]:
        assert f"- {label}: `{name(night)}`" in text


def test_an_unrelated_failure_in_the_middle_is_not_the_bug(lane):
    answer = lane(9, a=letters("...AAABBB")).bisect(swap=False)
    assert found(answer) == [("a", "regression", 3, 4), ("a", "different", 6, 7)]


def test_ends_that_agree_are_the_answer_unless_scanned(lane):
    engine = lane(6, a=letters("..A..."))
    answer = engine.bisect()
    assert (found(answer), answer.stacks_run, answer.status) == ([], 2, ExitStatus.OK)
    assert "both ends" in render(answer)
    assert found(engine.bisect(scan=True)) == [("a", "regression", 2, 3), ("a", "fix", 3, 4)]


@pytest.mark.parametrize(
    "weak", [{"vacuous": True}, {"status": Status.LOWERED, "stage": Stage.SERIALIZE}]
)
def test_a_success_that_checks_too_little_neither_agrees_with_a_failure_nor_fixes_it(lane, weak):
    results = {"A": make.wrong, "?": functools.partial(make.outcome, **weak), ".": make.outcome}

    def bisect(story):
        engine = lane(len(story), **{story: lambda build: results[story[build.night - 1]]})
        return engine.bisect(swap=False)

    answer = bisect("A?")
    assert (answer.unchanged, answer.status) == ([], ExitStatus.INCOMPLETE)
    (fix,) = bisect("AA?..").findings
    assert (fix.after.name, list(fix.untested), fix.since) == (name(4), [name(3)], None)
    assert found(bisect("AA..?")) == [("AA..?", "fix", 2, 3)]


def test_broken_and_missing_builds_make_a_range(lane):
    engine = lane(9, a=letters("....AAAAA"))
    engine.importable = lambda nights: nights["executorch"] not in (1, 4, 9)
    engine.missing = {name(5)}
    answer = engine.bisect(swap=False)
    assert found(answer) == [("a", "regression", 3, 6)]
    assert (list(answer.findings[0].untested), answer.status) == ([name(4), name(5)], ExitStatus.OK)
    assert f"between `{name(3)}` and `{name(6)}`" in render(answer)


def test_a_range_left_by_the_network_is_incomplete_and_narrows_later(lane):
    engine = lane(5, a=letters("..AAA"))
    engine.unreachable = {name(3)}
    answer = engine.bisect(swap=False)
    assert (found(answer), answer.status) == ([("a", "regression", 2, 4)], ExitStatus.INCOMPLETE)
    engine.unreachable = set()
    assert found(engine.bisect()) == [("a", "regression", 2, 3)]


def test_a_stack_that_history_knows_but_is_gone_cannot_confirm(lane):
    engine = lane(4, a=letters("..AA"))
    for pin in engine.pins:
        engine.run(pin, None)
    engine.unreachable = {name(2)}
    assert found(engine.bisect(swap=False)) == [("a", "regression", 1, 3)]


def test_no_change_is_no_answer_if_an_end_is_broken(lane):
    engine = lane(4, a=letters("...A"))
    engine.importable = lambda nights: nights["executorch"] != 4
    assert engine.bisect().status is ExitStatus.INCOMPLETE


@pytest.mark.parametrize(
    ("behaviour", "status"),
    [
        (letters("ssss"), ExitStatus.INCOMPLETE),
        (lambda _: failing("typo", status=Status.ERROR, stage=Stage.BUILD), ExitStatus.USAGE),
    ],
)
def test_a_case_that_never_ran_does_not_agree_with_itself(lane, behaviour, status):
    assert lane(4, a=behaviour).bisect().status is status


def test_a_misleading_fork_is_overruled_and_the_search_goes_on(lane):
    forks, fresh = letters("...AAAAA"), letters(".....AAA")
    answer = lane(8, a=lambda build: (fresh if build.fresh else forks)(build)).bisect()
    assert found(answer) == [("a", "regression", 5, 6)]


def test_a_flaky_cell_gets_no_boundary_and_does_not_speak_for_its_group(lane):
    tosses = itertools.cycle([failing("bug A"), make.outcome])
    steady = letters("..AA")
    engine = lane(4, a=lambda b: next(tosses) if b.night == 3 else steady(b), b=steady)
    answer = engine.bisect(swap=False)
    assert found(answer) == [("b", "regression", 2, 3)]
    assert answer.document()["flaky"] == [{"case": "a", "flow": "portable", "stack": name(3)}]
    assert (name(3), "b", True) in engine.ran
    assert "Flaky" in render(answer)


def test_a_metric_step_is_found_and_blamed(lane):
    answer = lane(6, a=sized(*[20_000] * 4, *[30_000] * 2)).bisect()
    assert found(answer) == [("a", "metric", 4, 5)]
    assert answer.findings[0].blame.package == "executorch"
    assert f"--baseline {name(4)} --stack {name(5)}" in render(answer)


def test_creeping_growth_is_told_as_such_and_blames_nobody(lane):
    answer = lane(5, a=sized(20_000, 20_400, 20_800, 21_200, 21_600)).bisect()
    assert found(answer) == [("a", "metric", 3, 4)]
    assert (answer.findings[0].since, answer.findings[0].blame.package) == (name(1), None)


def test_a_wrong_result_that_got_much_worse_is_blamed_by_its_size(lane):
    def behave(build):
        return functools.partial(make.wrong, error=0.001 if build.nights["torch"] < 3 else 5.0)

    (finding,) = lane(4, a=behave).bisect().findings
    assert (finding.change.kind, finding.blame.package) == ("different", "torch")


@pytest.mark.parametrize("before", [make.outcome, failing("bug B")])
def test_a_swap_that_fails_differently_decides_nothing(lane, before):
    def behave(build):
        if build.nights["torch"] != build.night:
            return failing("these do not go together")
        return before if build.night == 1 else failing("bug A")

    answer = lane(2, a=behave).bisect()
    blame = answer.findings[0].blame
    assert (blame.package, blame.undecided) == (None, ("executorch", "torch"))
    assert "undecided among `executorch`, `torch`" in render(answer)


def test_a_swap_that_fails_says_nothing_about_a_metric(lane):
    def behave(build):
        if build.nights["torch"] != build.night:
            return failing("these do not go together")
        return functools.partial(make.outcome, metrics=Metrics(pte_size=9000 * build.night))

    assert lane(2, a=behave).bisect().findings[0].blame.package is None


@pytest.mark.parametrize(
    ("culprit", "holdable", "blame"),
    [
        ("transformers", True, Blame("transformers")),
        ("typer", True, Blame("typer")),
        ("executorch", True, Blame("executorch")),
        ("typer", False, Blame(undecided=("executorch", "transformers", "typer"))),
    ],
)
def test_a_cases_own_requirements_are_swapped_too(lane, culprit, holdable, blame):
    def behave(build):
        if build.held and not holdable:
            return failing("no solution")
        day = str(max(build.nights.values()))
        extra = {"transformers": day, "typer": day} | build.held
        result = failing("bug A") if int((build.nights | extra)[culprit]) == 2 else make.outcome
        return functools.partial(result, extra_versions=extra)

    assert lane(2, a=behave).bisect().findings[0].blame == blame


def test_outcomes_that_are_never_reused_run_once_and_may_be_absent(lane):
    engine = lane(8, script=letters("AA...BBB"), captured=letters("--...CCC"))
    engine.reusable = False
    answer = engine.bisect(swap=False)
    assert ("captured", "regression", 5, 6) in found(answer)
    assert [f for f in found(answer) if f[0] == "script"][-1][3] == 6
    assert len(engine.ran) == len(set(engine.ran))


def test_nights_with_equal_contents_are_one_step(lane):
    engine = lane(20, a=letters("." * 13 + "A" * 7))
    engine.contents = {night: "old" if night < 14 else "new" for night in range(1, 21)}
    answer = engine.bisect(swap=False)
    assert (found(answer), answer.stacks_run) == ([("a", "regression", 13, 14)], 2)


def test_a_case_that_is_another_on_old_stacks_is_compared_only_with_itself(lane):
    def behave(build):
        info = make.info(revision="new" if build.night > 2 else "old")
        return functools.partial(letters("AA..BB")(build), info=info)

    assert found(lane(6, a=behave).bisect(swap=False)) == [("a", "regression", 4, 5)]


def test_without_a_lower_bound_each_cell_goes_back_to_its_latest_change(lane):
    engine = lane(30, a=letters("B" * 5 + "." * 22 + "AAA"), b=letters("C" * 12 + "." * 18))
    engine.run(engine.pins[1], None)
    engine.run(engine.pins[20], None)
    answer = engine.bisect(open_ended=True, swap=False)
    assert found(answer) == [("b", "fix", 12, 13), ("a", "regression", 27, 28)]
    assert name(1) not in engine.installed


def test_the_next_stack_is_announced_ahead_and_progress_is_shown(lane):
    engine = lane(9, a=letters("........A"))
    engine.bisect(swap=False)
    assert engine.guessed[:2] == [name(1), name(5)]
    assert set(engine.guessed[2:]) & set(engine.installed[3:])
    assert f"{name(1)}..{name(9)}: trying {name(5)} (cells in doubt: 1, steps left: about 3)" in (
        engine.said
    )


def test_a_failure_s_text_stays_text(lane):
    nasty = failing("```\n@everyone | #1 `x`", traceback='  File "a.py"\n    ```\n    # heading')
    text = render(lane(2, a=lambda b: nasty if b.night == 2 else make.outcome).bisect(swap=False))
    outside = text.split("````")[::2]
    assert len(outside) == 2
    assert not any("# heading" in part or "@everyone" in part for part in outside)
