"""Which runs of a cell on two stacks are compared, when its inputs were edited in between."""

import pytest

from harness.analysis import Thresholds
from harness.analysis.pairs import compare_cell
from tests import factories as make

KEYS = {"1": "h.f.c.0.first", "2": "h.f.c.0.second", "3": "h.f.edited.0"}


def kind_after(story):
    """Each run is its stack (old or new), whether it passes, and which key it has."""
    runs = {"o": [], "n": []}
    for stack, result, key in story.split():
        build = make.outcome if result == "+" else make.failed
        runs[stack].append(build(reuse_key=KEYS[key]))
    found = compare_cell(runs["o"], runs["n"], Thresholds()).change
    return found and found.kind


@pytest.mark.parametrize(
    ("story", "kind"),
    [
        ("o+1 n+1 n-2", None),
        ("o+1 n-2 o-2", None),
        ("o+1 n+1 o-3", None),
        ("o+1 n+1 n-2 o+2", "regression"),
        ("o+1 n-1 n-2", "regression"),
        ("o+1 n-1 n+2", None),
    ],
)
def test_an_edit_is_no_change_and_hides_none(story, kind):
    assert kind_after(story) == kind
