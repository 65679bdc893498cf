import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from harness.analysis import fingerprint
from harness.analysis.readiness import readiness
from harness.records import Lane, Metrics, Status
from harness.report import words
from harness.report.cases import case_pages
from harness.report.charts import Series, chart
from harness.report.feed import entries
from harness.report.sentences import badge
from harness.report.summary import summary
from harness.report.tracebacks import passages
from tests import factories as make
from tests.report.histories import (
    ATOM,
    HOSTILE,
    NEW,
    NIGHTS,
    OLD,
    TRACEBACK,
    Page,
    fusion,
    read,
    render,
)


def assert_links_hold(site):
    pages = {file.resolve(): Page(file) for file in site.rglob("*.html")}
    for page in pages.values():
        assert not [link for link in page.links if link.startswith(("/", "javascript:"))]
        for file, fragment in page.local_links():
            assert file.is_file(), f"{page.file} links to {file}"
            assert not fragment or fragment in pages[file].ids
    return pages.values()


def readiness_of(root, records):
    return list(readiness([lane.columns for lane in read(root, records).lanes]))


def test_no_link_dangles(site):
    assert len(assert_links_hold(site)) > 40


def test_a_mix_is_on_the_stacks_page_and_counts_nowhere(tmp_path):
    def mix(package, version):
        return make.stack(version, name=f"1.5.1:with:{package}:from:1.6.0", lane=None)

    failing, broken = mix("torch", "1.4.0"), mix("torchao", "1.3.0")
    records = [make.outcome(on=make.stack(name="/venv/bin/python", lane=None))]
    records += [make.run(broken, broken=make.failed().failure), make.failed(on=failing)]
    site = render(tmp_path, records)
    assert_links_hold(site)
    naming = [f for f in site.rglob("*") if f.is_file() and b":with:" in f.read_bytes()]
    assert sorted(f.relative_to(site).parts[0] for f in naming) == ["stack", "stack", "stacks.html"]
    assert "no new failures" in (site / "badge.svg").read_text()
    assert not (site / "failure").exists()
    assert ":with:" not in summary(read(tmp_path, []))


def test_a_remedy_shows_code_as_code(tmp_path):
    site = render(tmp_path, [outcome := make.wrong()])
    text = (site / "failure" / f"{fingerprint(outcome)}.html").read_text()
    assert "<code>harness repro --shrink</code>" in text
    assert "`" not in text


def test_the_front_page_has_a_sentence_for_each_lane(site):
    text = Page(site / "index.html").text
    assert (
        "4 newly failing (3 causes), 1 different failure, 1 worse metric, 1 fixed,"
        " 1 still failing (all accepted), 2 failing with no earlier result (1 accepted);"
        " 15 cells ran. Incomplete: shard 2 of 2 left no results;"
        " 1 cell hit an error; 1 cell flaked."
    ) in text
    assert "2 cells ran. Incomplete: 11 cells did not run." in text
    assert "No results for that night: it cannot be imported." in text
    assert "undefined symbol: cow" in text


def test_the_widest_regression_comes_first_with_all_that_is_needed_to_act(site):
    page = Page(site / "index.html")
    card = page.text.partition("New regressions")[2].partition("regression 1 cell")[0]
    assert "regression 2 cells" in card
    assert "RuntimeError: fusion broke" in card
    assert "Last good 1.5.1 → first bad 1.6.0" in card
    assert "torch 2.14.0 → 2.15.0" in card
    assert "Bisect torchao" in card
    assert "Commit bbbbbbbbbb Fold <b>scales</b> (#7)" in card
    assert "harness run cases/models.py --flow xnnpack -k 'conv[a]' --stack 1.5.1" in card
    assert "https://github.com/pytorch/pytorch/compare/v2.14.0...v2.15.0" in page.links


def test_the_failure_page_tells_the_whole_story(site):
    text = Page(site / "failure" / f"{fingerprint(fusion('conv[a]', NEW))}.html").text
    for fact in ("Open in 2 of 2 cells", "conv[b]", "native words", "torchao, between 1.5.1 and"):
        assert fact in text
    accepted = make.failed("always", message="never worked")
    links = Page(site / "failure" / f"{fingerprint(accepted)}.html").links
    assert "https://github.com/pytorch/executorch/issues/42" in links


@pytest.mark.parametrize("other", ["also", "new"])
def test_a_failure_is_not_called_accepted_for_one_accepted_cell(tmp_path, other):
    failed = [make.failed(case, on=NEW, message="never worked") for case in ("always", other)]
    site = render(tmp_path, [*(make.outcome(one.case, on=OLD) for one in failed), *failed])
    assert "issues/42" not in str(Page(site / "index.html").links)
    assert "Accepted" not in Page(site / "failure" / f"{fingerprint(failed[0])}.html").text


def test_only_the_frameworks_frames_are_folded_and_no_line_is_lost():
    found = list(passages(TRACEBACK))
    assert "\n".join(passage.text for passage in found) == TRACEBACK.strip()
    assert [p.owners for p in found if p.folded] == [("harness", "torch"), ("torch", "executorch")]
    shown = "".join(passage.text for passage in found if not passage.folded)
    assert "cases/models.py" in shown
    assert "exir/c.py" in shown


def test_the_case_page_shows_steps_and_source(site):
    page = Page(site / "case" / f"{words.slug('gelu')}.html")
    for fact in ("aten.gelu left the delegate", "grew from 1,000 to 9,000", "def gelu(): ..."):
        assert fact in page.text
    assert page.tags.count("figure") == 6
    assert page.tags.count("circle") == 2


def test_an_operators_move_is_dated_even_if_it_broke_the_case(tmp_path):
    off, on = Metrics(undelegated={"aten.gelu": 1}), Metrics(delegated={"aten.gelu": 1})
    outcomes = [
        make.outcome(on=NIGHTS[0], metrics=off),
        make.wrong(on=NIGHTS[1], metrics=on),
        make.outcome(on=NIGHTS[2], metrics=on),
    ]
    [step] = next(case_pages(read(tmp_path, outcomes))).lanes[0].steps
    assert (step.position, step.text) == (1, "aten.gelu joined the delegate")


def test_a_chart_breaks_where_nothing_is_known():
    levels = [(0, 0, 1), (1, 1, 1), (2, 2, float("nan")), (3, 3, 2)]
    drawn = chart("", NIGHTS[:4], [Series("", 0, levels)], str)
    assert drawn.lines[0].path == "M52 50H184M250 10H316"


def test_a_chart_reaches_down_to_negative_values():
    assert chart("", NIGHTS[:1], [Series("", 0, [(0, 0, -3)])], str).lines[0].path == "M52 90H316"


def test_operators_and_old_files_have_their_tables(site):
    operators = Page(site / "operators" / f"{words.slug('xnnpack')}.html").text
    assert "aten.gelu ✓ D ✓ K" in operators
    old_files = Page(site / "old-files.html").text
    assert "1.0.0 · (✕ 1/1)" in old_files
    assert "1.5.1 · ✓ 1/1" in old_files


def test_a_flows_own_costs_are_on_the_cases_page(tmp_path):
    lowered = make.outcome(flow="ethos-u", metrics=Metrics(of_flow={"sram_bytes": 2912}))
    (page,) = (render(tmp_path, [lowered]) / "case").iterdir()
    assert "ethos-u: sram_bytes 2,912" in Page(page).text


def test_operators_are_side_by_side_on_the_stack_with_the_most_flows(tmp_path):
    on = Metrics(delegated={"aten.gelu": 1})
    outcomes = [
        make.outcome(flow="openvino", on=NIGHTS[0], metrics=on),
        make.outcome(flow="tosa", on=NIGHTS[0], metrics=Metrics(undelegated={"aten.gelu": 1})),
        make.outcome(flow="onnx", on=NIGHTS[0], metrics=Metrics(undelegated={"aten.relu": 1})),
        make.outcome(flow="tosa", on=make.stack("1.6.0"), metrics=on),
    ]
    text = Page(render(tmp_path, outcomes) / "operators.html").text
    assert "Operator onnx openvino tosa aten.gelu · ✓ D ✓ K aten.relu ✓ K · ·" in text


def test_a_failure_is_dated_from_its_last_onset(tmp_path):
    results = [make.failed, make.outcome, make.failed, make.failed]
    report = read(tmp_path, [one(on=night) for one, night in zip(results, NIGHTS, strict=False)])
    [standing] = report.latest[0].standing()
    assert (standing.since, standing.regressed) == (NIGHTS[2], True)


def test_a_failure_counts_as_a_regression_if_any_of_its_cells_worked(tmp_path):
    records = [make.outcome("a", on=NIGHTS[0]), make.failed("b", on=NIGHTS[0], message="other")]
    records += [make.failed(case, on=night) for case in "ab" for night in NIGHTS[1:3]]
    [standing] = read(tmp_path, records).latest[0].standing()
    assert standing.regressed


def test_a_torch_is_ready_only_if_it_is_whole_and_no_worse_than_the_release(tmp_path):
    records = [make.outcome(on=NEW), make.outcome(on=NIGHTS[0]), make.outcome(on=NIGHTS[1])]
    records += [
        make.run(NIGHTS[1], shard=(1, 2)),
        make.outcome(on=NIGHTS[2], status=Status.SKIPPED),
    ]
    # The last night brings no change of its own, and is blocked all the same.
    records += [make.failed(on=NIGHTS[3]), make.failed(on=NIGHTS[4])]
    [found] = readiness_of(tmp_path, records)
    assert found.ready.stack == NIGHTS[0]
    assert [(len(one.regressions), [gap.text for gap in one.gaps]) for one in found.later] == [
        (1, []),
        (1, []),
        (0, ["1 cell got skipped", "1 cell not compared"]),
        (0, ["shard 2 of 2 left no results"]),
    ]
    assert [len(same) for same in found.alike] == [2, 1, 1]


def test_executorchs_own_regression_does_not_block_torch(tmp_path):
    pinned = make.nightly(1, Lane.NIGHTLY_EXECUTORCH)
    records = [make.outcome(on=NEW), make.failed(on=pinned), make.failed(on=NIGHTS[0])]
    [found] = readiness_of(tmp_path, records)
    assert (found.ready.stack, found.ready.baseline) == (NIGHTS[0], pinned)


def test_feed_ids_outlive_reruns_and_later_nights(tmp_path):
    first = entries(read(tmp_path, [make.outcome(on=NIGHTS[0]), make.failed(on=NIGHTS[1])]))
    more = [make.outcome("a", on=NIGHTS[0]), make.failed("a", on=NIGHTS[1])]
    more += [make.outcome(on=NIGHTS[2]), make.failed(on=NIGHTS[3])]
    more += [make.failed("a", on=night) for night in NIGHTS[2:4]]
    later = entries(read(tmp_path, more))
    assert len({entry.id for entry in later}) == 3
    assert [(e.id, e.updated) for e in first] == [(later[-1].id, later[-1].updated)]


@pytest.mark.parametrize(
    ("records", "text"),
    [
        ([], "no data"),
        ([make.outcome()], "no new failures"),
        ([make.failed()], "1 failing"),
        ([make.outcome(), make.run(shard=(1, 2))], "incomplete"),
        ([make.outcome(status=Status.SKIPPED)], "incomplete"),
        ([make.failed(status=Status.ERROR, reuse_key=None)], "incomplete"),
        ([make.run(broken=make.failed().failure)], "broken stack"),
    ],
)
def test_the_badge(tmp_path, records, text):
    assert badge(read(tmp_path, records).latest)[0] == text


def test_the_json_holds_the_changes(site):
    lane = json.loads((site / "data" / "report.json").read_text())["lanes"][0]
    change = lane["stacks"][-1]["changes"][0]
    assert (change["kind"], change["before"], len(change["cells"])) == ("regression", "1.5.1", 2)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], "Nothing has run yet"),
        ([make.outcome("lone"), make.failed("bad")], "1 failing, of 2 cells; no earlier stack"),
        ([make.outcome(on=make.stack(name="/venv/bin/python", lane=None))], "/venv/bin/python"),
        ([make.run()], "No results for that stack: nothing ran"),
    ],
)
def test_the_smallest_histories(tmp_path, records, expected):
    site = render(tmp_path, records)
    assert expected in Page(site / "index.html").text
    assert_links_hold(site)


def test_a_small_history_is_on_the_front_page_in_time_order(tmp_path):
    stacks = [make.stack(version) for version in ("1.10.0", "1.2.0", "1.9.0")]
    text = Page(render(tmp_path, [make.wrong("sum", on=s) for s in stacks]) / "index.html").text
    assert "Case Flow 1.2.0 1.9.0 1.10.0 sum portable ✕ compare ✕ compare ✕ compare" in text


def test_text_stays_text(hostile_site):
    for page in assert_links_hold(hostile_site):
        assert "img" not in page.tags
    assert "<img src=x" in Page(hostile_site / "index.html").text
    names = [file.name for file in (hostile_site / "case").iterdir()]
    assert len({name.lower() for name in names}) == 5
    assert all(re.fullmatch(r"[a-z0-9_-]{1,80}\.html", name) for name in names)
    assert "<" not in (hostile_site / "data" / "grid.js").read_text()
    [entry] = ElementTree.parse(hostile_site / "feed.xml").iter(f"{ATOM}entry")
    assert "</script><img" in entry.findtext(f"{ATOM}title")


def test_secrets_are_not_published(tmp_path):
    url = "https://me:hunter2hunter2@example.org/w"
    site = render(tmp_path, [make.failed(log=url, info=make.info(source=url))])
    assert not [file for file in site.rglob("*.html") if "hunter2" in file.read_text()]


def test_a_command_cannot_be_steered_by_a_name():
    outcome = make.failed("a; rm x", "$(flow)", info=make.info(path=f"-{HOSTILE}"))
    assert shlex.split(words.run_command(outcome, OLD))[2:7] == [
        f"./-{HOSTILE}",
        *("--flow", "$(flow)", "-k", "a"),
    ]
