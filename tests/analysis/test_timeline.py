import random

import pytest

from harness.analysis import change, timelines
from harness.records import Failure, Metrics, Status
from tests import factories as make

# One letter a night: a fork's pass or failure, a capital if confirmed, and a space for no run.
BUILDERS = {
    "p": make.outcome,
    "f": make.failed,
    "g": lambda *args, **fields: make.failed(*args, message="another", **fields),
    "s": lambda *args, **fields: make.outcome(*args, status=Status.SKIPPED, **fields),
}


def play(history, **stories):
    for case, story in stories.items():
        for night, letter in enumerate(story, 1):
            if letter != " ":
                run = BUILDERS[letter.lower()](case, on=make.nightly(night))
                history.add(*make.confirmed(run) if letter.isupper() else [run])
    return timelines(history)[0]


def test_a_night_tells_what_is_new_and_what_is_fixed(history):
    line = play(history, a="pp F", b="pppf", c="gggP", d="gggg")
    new, fixed = line.nights[-1].groups
    assert (new.confirmed, new.before, new.after) == (True, make.nightly(3), make.nightly(4))
    assert [one.before.stack for one in new.changes] == [make.nightly(2), make.nightly(3)]
    assert (fixed.kind, fixed.cells) == ("fix", [("c", "portable")])
    assert line.tracks["a", "portable"].at(2) is None
    assert line.failures[new.fingerprint].onsets == [new]


@pytest.mark.parametrize(
    ("a", "b", "resolved"),
    [
        ("pFP", "pfp", True),
        ("pFP", "pf ", False),
        ("pFP", "pfg", False),
        ("pFP", "pfs", False),
        ("pFp", "pfp", False),
        ("pFPf", "pfpp", False),
    ],
)
def test_resolved_takes_a_confirmed_pass_wherever_it_failed(history, a, b, resolved):
    line = play(history, a=a, b=b)
    assert line.failures[line.nights[1].groups[0].fingerprint].resolved is resolved


def test_flaky_cells_are_apart(history):
    play(history, a="pPp")
    line = play(history, a=" F")
    assert line.nights[1].flaky == [("a", "portable")]
    assert not any(night.groups for night in line.nights)


def test_an_edit_hides_neither_night(history):
    play(history, a="fp")
    edited = make.info(revision="edited")
    history.add(make.failed("a", on=make.nightly(3), info=edited))
    history.add(make.outcome("a", on=make.nightly(2), info=edited))
    kinds = [[group.kind for group in night.groups] for night in timelines(history)[0].nights]
    assert kinds == [[], ["fix"], ["regression"]]


def test_broken_stacks_and_missing_shards(history):
    for night in (2, 3):
        history.add_run(make.run(make.nightly(night), broken=Failure(kind="E", message="no")))
    history.add_run(make.run(make.nightly(4), shard=(2, 2), cells=3))
    history.add_run(make.run(make.nightly(4), cells=1))
    line = play(history, a="p  p")
    [breakage] = line.breakages
    assert (breakage.last_good, len(breakage.stacks)) == (make.nightly(1), 2)
    coverage = line.nights[-1].coverage
    assert (coverage.missing_shards, coverage.missing_cells) == ((1,), 2)


def test_the_canary_follows_its_release(history):
    history.add(make.outcome(), make.failed(on=make.canary()))
    assert [group.before for group in timelines(history)[1].nights[-1].groups] == [make.stack()]


def test_a_timing_step_must_hold(history):
    for night, time in enumerate([1, 1, 9, 1, 1, 1, 4, 5, 4, 4], 1):
        history.add(make.outcome(on=make.nightly(night), metrics=Metrics(seconds={"run": time})))
    [step] = timelines(history)[0].timing_steps
    assert (step.after, step.was, step.now) == (make.nightly(7), 1, 4)


def test_the_sweep_agrees_with_comparing_every_pair(history):
    rng = random.Random(0)
    stories = {f"c{n}": "".join(rng.choices("ppppPffgs ", k=12)) for n in range(40)}
    line = play(history, **stories)
    expected = set()
    for case in stories:
        newest = {o.stack.key: o for o in history.outcomes(case=case) if o.status != "skipped"}
        runs = list(newest.values())
        found = map(change, runs, runs[1:])
        expected |= {(one.kind, one.before.id, one.after.id) for one in found if one}
    changes = [one for night in line.nights for group in night.groups for one in group.changes]
    assert {(one.kind, one.before.id, one.after.id) for one in changes} == expected
    assert len(expected) > 100


def test_a_failure_that_differs_in_its_traceback_alone_is_a_change(history):
    for night, expression in enumerate(["args[0]", "shape[1]"], 1):
        frame = f'  File "site-packages/executorch/exir/a.py", line 1, in f\n    {expression}\n'
        slip = {"kind": "IndexError", "traceback": f"{frame}IndexError: it broke"}
        history.add(make.failed(on=make.nightly(night), **slip))
    assert [group.kind for group in timelines(history)[0].nights[1].groups] == ["different"]


def test_an_overruled_run_does_not_lend_its_numbers(history):
    def took(seconds, **fields):
        return {"metrics": Metrics(seconds={"run": seconds}, max_error=seconds / 2), **fields}

    for case, (first, second) in {"a": "01", "b": "10"}.items():
        fault = took(0.25, id=first * 32, status=Status.ERROR, reuse_key=None)
        history.add(make.failed(case, **fault), make.outcome(case, **took(4, id=second * 32)))
    tracks = timelines(history)[0].tracks.values()
    assert [(track.seconds[0], track.max_error[0]) for track in tracks] == [(4, 2), (4, 2)]
