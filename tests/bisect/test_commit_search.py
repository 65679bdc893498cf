"""The search over commits, against made-up histories."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.bisect.commits.search import Carrier, CommitSearch, Flip
from harness.bisect.swaps import Side

NEWER, OLDER = Carrier
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
weights = st.lists(st.sampled_from([1e-6, 0.01, 1, 50]), min_size=1, max_size=60)


def finish(search, side_of, most=2):
    rounds = 0
    while tries := search.wanted(most):
        assert len(tries) <= most
        assert not search.seen.keys() & set(tries)
        search.seen |= {attempt: side_of(*attempt) for attempt in tries}
        rounds += 1
    return rounds


def history(step, carried=lambda carrier, position: True):
    def side_of(carrier, position):
        if not carried(carrier, position):
            return Side.NEITHER
        return Side.BEFORE if position <= step else Side.AFTER

    return side_of


@seeded
@given(weights, st.data(), st.integers(1, 3))
def test_the_step_is_found_whatever_the_weights_and_the_merge_base(weights, data, most):
    step = data.draw(st.integers(0, len(weights) - 1))
    search = CommitSearch(weights, base=data.draw(st.integers(0, len(weights))))
    finish(search, history(step), most)
    assert search.flip() == Flip(NEWER, step, step + 1)


@seeded
@given(weights, st.data())
def test_each_carrier_is_used_as_far_as_it_carries(weights, data):
    step, newer_from, older_to = (data.draw(st.integers(0, len(weights) - 1)) for _ in range(3))
    search = CommitSearch(weights)
    finish(search, history(step, lambda c, p: p >= newer_from if c is NEWER else p <= older_to))
    low, high = search.bounds()
    assert not search.follows_the_wheel()
    if newer_from <= step or step < older_to:
        assert search.flip()[1:] == (step, step + 1)
    else:
        assert (search.flip(), low, high) == (None, older_to, newer_from)


@seeded
@given(weights, st.data())
def test_untestable_commits_widen_the_answer_no_more_than_they_must(weights, data):
    size = len(weights)
    step, start, length = (data.draw(st.integers(0, size - 1)) for _ in range(3))
    broken = set(range(start, start + length)) - {0, size}
    search = CommitSearch(weights)
    finish(search, history(step, lambda _, position: position not in broken))
    low = max(p for p in range(step + 1) if p not in broken)
    high = min(p for p in range(step + 1, size + 1) if p not in broken)
    assert search.bounds() == (low, high)


def test_the_other_carrier_narrows_a_range():
    search = CommitSearch([1] * 100)
    finish(search, history(50, lambda carrier, p: carrier is OLDER or not 40 < p < 60))
    assert search.flip() == Flip(OLDER, 50, 51)


def test_a_change_that_follows_the_wheel_names_no_commit():
    def side_of(carrier, position):
        return Side.AFTER if carrier is NEWER else Side.BEFORE

    search = CommitSearch([1] * 800, base=20)
    assert finish(search, side_of) <= 3
    assert (search.flip(), search.follows_the_wheel()) == (None, True)
    # Here the two only meet in the middle.
    search = CommitSearch([1] * 800)
    finish(
        search, lambda c, p: side_of(c, p) if (p > 300 if c is NEWER else p < 400) else Side.NEITHER
    )
    assert (search.flip(), search.follows_the_wheel()) == (None, True)


def test_two_tries_a_round_split_in_three_and_a_good_guess_saves_most_rounds():
    rounds = [finish(CommitSearch([1] * 837), history(step)) for step in range(0, 837, 31)]
    assert max(rounds) <= 1 + math.ceil(math.log(837, 3))
    assert finish(CommitSearch([1] * 400 + [2000] + [1] * 436), history(400)) == 2
