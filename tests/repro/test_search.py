from hypothesis import given, settings
from hypothesis import strategies as st

from harness.repro.search import reductions


def search(size, fails):
    tried = []

    def counted(items):
        tried.append(items)
        return fails(items)

    items = tuple(range(size))
    return [items, *reductions(items, counted)][-1], tried


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.data(), st.integers(1, 60))
def test_finds_exactly_the_items_that_fail_together(data, size):
    culprits = data.draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=4))
    found, _ = search(size, culprits.issubset)
    assert found == tuple(sorted(culprits))


def test_neighbours_cost_a_few_times_the_graph_wherever_they_are():
    for first in range(127):
        found, tried = search(128, {first, first + 1}.issubset)
        assert found == (first, first + 1)
        assert sum(map(len, set(tried))) <= 3 * 128
