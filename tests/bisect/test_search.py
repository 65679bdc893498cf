"""The pure searches, over random histories."""

import math
import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.bisect.search import Boundary, Search, Unknown, choose
from harness.bisect.swaps import MOST_MIXES, Blame, Side, Swaps

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
runs = st.tuples(st.sampled_from([*"pAB", *Unknown]), st.integers(1, 6))
histories = st.lists(runs, min_size=1, max_size=9).map(
    lambda parts: [value for value, count in parts for _ in range(count)]
)
positions = st.sets(st.integers(0, 60))


def explore(truth, ready=(), differ=operator.ne, open_ended=False):
    seen = {}
    search = Search(len(truth), seen, differ, open_ended)
    while True:
        broken = [p for p, value in seen.items() if value is Unknown.BROKEN]
        if (position := choose(search.doubts(), ready.__contains__, broken)) is None:
            return search
        assert position not in seen
        seen[position] = truth[position]


@seeded
@given(histories, positions, st.booleans())
def test_never_names_a_wrong_boundary(truth, ready, open_ended):
    for boundary in explore(truth, ready, open_ended=open_ended).boundaries():
        before, *between, after = truth[boundary.before : boundary.after + 1]
        assert {before, after} <= set("pAB")
        assert before != after
        assert all(isinstance(value, Unknown) for value in between)


@seeded
@given(histories.map(lambda h: [v for v in h if v is not Unknown.ABSENT] or ["p"]), positions)
def test_boundaries_lead_from_the_first_testable_outcome_to_the_last(truth, ready):
    testable = [value for value in truth if value is not Unknown.BROKEN] or [None]
    state = testable[0]
    for boundary in explore(truth, ready).boundaries():
        assert truth[boundary.before] == state
        state = truth[boundary.after]
    assert state == testable[-1]


@seeded
@given(st.integers(1, 200), st.integers(1, 200), st.sets(st.integers(0, 400)))
def test_one_change_takes_logarithmic_looks_whatever_is_on_disk(good, bad, ready):
    search = explore("p" * good + "A" * bad, ready)
    assert search.boundaries() == [Boundary(good - 1, good, good - 1)]
    assert len(search.seen) <= math.ceil(math.log2(good + bad)) + 2


@seeded
@given(st.integers(1, 300), st.integers(1, 60))
def test_stepping_back_costs_by_the_distance_not_by_the_lane(good, bad):
    search = explore("p" * good + "A" * bad, open_ended=True)
    assert [boundary.after for boundary in search.boundaries()] == [good]
    assert len(search.seen) <= 2 * math.ceil(math.log2(bad)) + 2


@seeded
@given(st.integers(1, 100), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_finds_a_change_just_after_the_flow_appeared(absent, good, bad, open_ended):
    search = explore([Unknown.ABSENT] * absent + [*"p" * good, *"A" * bad], open_ended=open_ended)
    assert [boundary.after for boundary in search.boundaries()] == [absent + good]
    assert len(search.seen) <= 20


def test_a_cell_absent_at_both_ends_is_not_looked_for_between():
    assert len(explore([Unknown.ABSENT] * 50).seen) == 2


@seeded
@given(st.lists(st.integers(-3, 8), min_size=1, max_size=30))
def test_growth_is_placed_where_it_passes_the_threshold(steps):
    sizes = [sum(steps[:count]) for count in range(len(steps) + 1)]
    found = explore(sizes, differ=lambda was, now: now - was > 5).boundaries()
    assert found or sizes[-1] - sizes[0] <= 5
    for boundary in found:
        assert boundary.after == boundary.before + 1
        assert sizes[boundary.before] <= sizes[boundary.reference] + 5 < sizes[boundary.after]


def test_prefers_what_is_on_disk_and_what_serves_most_cells():
    assert choose([(1, 2, 3, 4, 5)], {2}.__contains__) == 2
    assert choose([(1, 2, 3, 4, 5)], {1}.__contains__) == 3
    assert choose([(1, 2, 3, 4, 5), (4, 5)], {2}.__contains__) == 4


EVERYTHING = frozenset(["executorch", "torch", "torchao", "coremltools", *map(str, range(40))])


def isolate(side_of):
    tried = {}
    swaps = Swaps(EVERYTHING, tried)
    while mix := swaps.next():
        tried[mix] = side_of(mix)
    return swaps


def caused_by(*culprits, bound=()):
    """Of the `bound` packages, a mix has to have all or none."""

    def side_of(mix):
        if 0 < len(mix.intersection(bound)) < len(bound):
            return Side.NEITHER
        return Side.AFTER if mix.issuperset(culprits) else Side.BEFORE

    return side_of


def test_names_any_single_package():
    for culprit in EVERYTHING:
        assert isolate(caused_by(culprit)).blame() == Blame(culprit)
    assert [len(isolate(caused_by(name)).tried) for name in ("executorch", "torch")] == [1, 2]


def test_packages_that_cannot_be_parted_stay_undecided():
    swaps = isolate(caused_by("torch", bound=["torch", "executorch"]))
    assert swaps.blame() == Blame(undecided=("executorch", "torch"))
    assert len(swaps.tried) == 3


def test_a_change_that_takes_two_packages_is_blamed_on_both():
    blame = isolate(caused_by("torch", "executorch")).blame()
    assert blame == Blame(undecided=("executorch", "torch"), jointly=True)


@seeded
@given(st.sampled_from(sorted(EVERYTHING)), st.randoms(use_true_random=False))
def test_unusable_mixes_never_put_the_blame_on_the_innocent(culprit, random):
    truth = caused_by(culprit)
    swaps = isolate(lambda mix: Side.NEITHER if random.random() < 0.4 else truth(mix))
    blame = swaps.blame()
    assert blame.package == culprit or (blame.package is None and culprit in blame.undecided)
    assert len(swaps.tried) <= MOST_MIXES
