"""The pages date, name and list things as the history has them."""

import json

import pytest
from msgspec.structs import replace

from harness.analysis import fingerprint
from harness.records import Metrics, Stage, Status
from harness.report import grid
from harness.report.model import stack_id
from harness.report.words import slug
from tests import factories as make
from tests.report.histories import NEW, NIGHTS, OLD, Page, eventful, read, render

CAUSE = fingerprint(make.failed())


def story(case, letters, **fields):
    """One letter a night: p passes, f fails, and a space does not run."""
    builders = {"p": make.outcome, "f": make.failed}
    nights = zip(letters, NIGHTS, strict=False)
    return [builders[one](case, on=night, **fields) for one, night in nights if one != " "]


def night(number):
    return NIGHTS[number - 1].name


def text(root, records, page="index.html"):
    return Page(render(root, records) / page).text


def test_a_failure_came_after_the_night_before_its_first_cell(tmp_path):
    page = text(tmp_path, story("a", "pffffff") + story("b", "ppppppf"), f"failure/{CAUSE}.html")
    assert f"First seen {night(2)}" in page
    assert f"Came after {night(1)}" in page
    assert f"--from {night(1)} --to {night(2)}" in page


def test_a_failure_that_came_back_has_both_spans_and_their_fixes(tmp_path):
    page = text(tmp_path, story("a", "pffpfp"), f"failure/{CAUSE}.html")
    assert f"First seen {night(2)} → last seen {night(3)} → fixed in {night(4)}" in page
    assert f"Back in {night(5)} → last seen {night(5)} → fixed in {night(6)}" in page
    assert f"fixed in {night(6)}" in text(tmp_path, [], "failures.html")


def test_a_case_that_stays_broken_in_eager_is_still_failing(tmp_path):
    eager = {"status": Status.ERROR, "stage": Stage.EAGER}
    page = text(tmp_path, story("a", "p") + story("a", " ff", **eager))
    assert "1 still failing" in page
    assert "Without a verdict" not in page


def test_a_failure_from_a_cells_first_run_may_be_older(tmp_path):
    assert f"{night(2)} or earlier" in text(tmp_path, story("a", "ppp") + story("b", " ff"))


def test_an_accepted_regression_is_one_story(tmp_path):
    records = [make.outcome("always", on=OLD), make.failed("always", message="never worked")]
    site = render(tmp_path, records)
    assert '<li class="good"' in (site / "index.html").read_text()
    assert "1 newly failing (all accepted)" in Page(site / "index.html").text
    assert "no new failures" in (site / "badge.svg").read_text()
    assert "Accepted regression" in (site / "feed.xml").read_text()


def test_last_good_is_a_night_on_which_the_cell_ran(tmp_path):
    page = text(tmp_path, story("a", "p f") + story("b", "ppf"))
    assert f"Last good {night(2)} (1 cell), {night(1)} (1 cell)" in page
    assert f"last good on {night(1)}: a portable" in page


def test_a_broken_promise_stays_red(tmp_path):
    flow, outside = "xnnpack-from-1.4.0", make.info(tags=("outside-promise",))
    records = [make.failed("a", flow, OLD), make.failed("a", flow, NEW, info=outside)]
    assert "1.4.0 ✕ 1/1 (✕ 1/1)" in text(tmp_path, records, "old-files.html")


def test_each_cell_has_its_own_message_in_the_grid(tmp_path):
    errors = {"a": 0.25, "b": 7}
    found = grid.grid(read(tmp_path, [make.wrong(case, error=e) for case, e in errors.items()]))
    states = [found["states"][row["runs"][0][2]] for row in found["rows"]]
    assert len({state["fingerprint"] for state in states}) == 1
    assert ["0.25" in state["cause"] for state in states] == [True, False]


def test_the_grid_compares_only_as_many_results_as_it_can_afford(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_MOST_PAIRS", 9)
    records = [make.outcome(on=n, metrics=Metrics(pte_size=i)) for i, n in enumerate(NIGHTS[:5])]
    [row] = grid.grid(read(tmp_path, records))["rows"]
    assert row["results"] == [(0, None), (2, 2), (3, 1), (4, 0)]


def test_every_operator_behind_a_failure_shows_it_and_its_side(tmp_path):
    fused = Metrics(delegated={"aten.mul": 1, "aten.relu": 1})
    large = Metrics(undelegated={f"aten.{name}": 1 for name in "wxyz"})
    abort = {"kind": "SIGABRT", "status": Status.CRASHED, "stage": Stage.RUN}
    abort["log"] = "[op_elu.cpp:9] assert failed (false): Unhandled dtype"
    records = [
        make.wrong("fused", operator="aten.mul+aten.relu", metrics=fused),
        make.failed("elu", metrics=Metrics(undelegated={"aten.elu": 1, "aten.copy": 1}), **abort),
        make.wrong("large", operator="", metrics=large),
    ]
    page = text(tmp_path, records, f"operators/{slug('portable')}.html")
    for row in ("aten.mul ✕ 1/1 D", "aten.relu ✕ 1/1 D", "aten.elu ✕ 1/1 K", "aten.w ? 1/1 K"):
        assert row in page


@pytest.mark.parametrize(
    ("metric", "values", "moves"),
    [
        ("planned_memory", [100, 136], {2: "planned memory grew from 100 to 136 bytes (+36.0%)"}),
        ("pte_size", [9000, 4500], {2: ".pte size fell from 9,000 to 4,500 bytes (-50.0%)"}),
        ("pte_size", [100_000, None, 900_000], {3: ".pte size grew from 100,000 to 900,000"}),
        ("pte_size", [10_000, 10_400, 10_816], {2: ".pte size grew", 3: ".pte size grew"}),
        ("of_flow", [{"sram": 5}, {"sram": 4.5}], {2: "sram fell from 5 to 4.5"}),
        ("sqnr", [60.0, 41.0], {2: "SQNR fell from 60 to 41 dB worse"}),
    ],
)
def test_the_case_page_has_every_move(tmp_path, metric, values, moves):
    records = [
        make.outcome(on=stack, metrics=Metrics(**{metric: value}))
        if value
        else make.failed(on=stack)
        for value, stack in zip(values, NIGHTS, strict=False)
    ]
    page = text(tmp_path, records, f"case/{slug('add')}.html")
    for number, words in moves.items():
        assert f"{night(number)} portable {words}" in page


def test_a_stacks_page_lists_its_errors_and_standing_failures(site):
    page = Page(site / "stack" / f"{stack_id(NEW)}.html").text
    assert "Errors of a case or the machine Cause Cells OSError: it broke full_disk" in page
    assert "never worked always portable" in page.partition("Still failing")[2]


def test_the_rest_of_a_list_can_be_reached(tmp_path):
    records = [one for n in range(12) for one in story(f"a{n}", "pf") + story(f"b{n}", "p")]
    site = render(tmp_path, records)
    front = Page(site / "index.html")
    assert f"failure/{CAUSE}.html#cells" in front.links
    assert f"stack/{stack_id(NIGHTS[1])}.html#apart" in front.links
    assert "b11 portable" in Page(site / "stack" / f"{stack_id(NIGHTS[1])}.html").text


def test_headings_match_what_is_under_them(tmp_path):
    sizes = ((OLD, 1000), (NEW, 9000))
    page = text(tmp_path, [make.outcome(on=s, metrics=Metrics(pte_size=n)) for s, n in sizes])
    assert "Worse metrics" in page
    assert "New regressions" not in page
    page = text(tmp_path, [make.run(make.stack("1.7.0"), broken=make.failed().failure)])
    assert "New regressions" not in page
    assert "it broke Last good: 1.6.0" in page


def test_a_cases_own_packages_are_listed_where_they_moved(tmp_path, harness):
    records = [make.outcome(on=OLD, extra_versions={"transformers": "4.1"})]
    records.append(make.failed(on=NEW, extra_versions={"transformers": "5.0"}))
    assert "transformers 4.1 → 5.0" in text(tmp_path, records)
    page = text(tmp_path, [], f"stack/{stack_id(NEW)}.html")
    assert "The cases' own packages transformers 4.1 → 5.0" in page
    assert "transformers 4.1 -> 5.0" in harness("diff", "1.5.1", "1.6.0")[1]
    found = json.loads(harness("diff", "1.5.1", "1.6.0", "--json")[1])["case_packages"]
    assert found == [{"name": "transformers", "before": "4.1", "after": "5.0"}]


def test_a_later_bisect_without_a_source_does_not_hide_the_commit(tmp_path):
    *records, found = eventful()
    later = replace(found, id="later", created=make.now(), commits=None)
    site = render(tmp_path, [*records, found, later])
    for page in ("index.html", f"case/{slug(found.case)}.html"):
        assert found.commits.commit.title in Page(site / page).text
