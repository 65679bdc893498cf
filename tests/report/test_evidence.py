"""Nothing is green, fixed or ready without evidence."""

import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest

from harness.records import Failure, Lane, Metrics, Stage, Status
from harness.report.summary import summary
from harness.report.words import slug
from tests import factories as make
from tests.report.histories import ATOM, NEW, NIGHTS, OLD, Page, read, render

CASES = [f"c{number}" for number in range(40)]
FIRST, SECOND, THIRD = NIGHTS[:3]


def passes(stack, cases=CASES):
    return [make.outcome(case, on=stack) for case in cases]


def fails(stack, cases=CASES[:10]):
    return [make.failed(case, on=stack) for case in cases]


def full_disk(stack, cases):
    fault = {"kind": "OSError", "status": Status.ERROR, "reuse_key": None}
    return [make.failed(case, on=stack, message="No space left", **fault) for case in cases]


def flakes(stack, cases):
    for case in cases:
        yield make.outcome(case, on=stack, fresh=True)
        yield make.failed(case, on=stack, fresh=True)


class Shown:
    """A history as the front page, the badge, the feed and the summary show it."""

    def __init__(self, root, records):
        self.site = render(root, records)
        self.front = Page(self.site / "index.html").text
        self.badge = ElementTree.parse(self.site / "badge.svg").getroot().get("aria-label")
        feed = ElementTree.parse(self.site / "feed.xml").iter(f"{ATOM}entry")
        self.feed = "\n".join(" ".join(entry.itertext()) for entry in feed)
        self.summary = summary(read(root, []))
        self.is_green = '<li class="good"' in (self.site / "index.html").read_text()
        self.pin = self.front.partition("Pin readiness")[2].partition("Pass rate")[0]

    def says(self, text):
        return all(text in where for where in (self.front, self.feed, self.summary))


def test_lost_nights_have_no_results(tmp_path):
    lost = [make.job(night, lost=True) for night in (SECOND, THIRD)]
    shown = Shown(tmp_path, [*passes(FIRST), *lost])
    assert shown.says("No results for that night: its job was lost.")
    assert all(f"No results for {night.name}" in shown.feed for night in (SECOND, THIRD))
    assert (shown.badge, shown.is_green) == ("export: no results", False)


def test_a_lost_job_that_is_run_again_is_made_up_for(tmp_path):
    records = [*passes(FIRST), make.job(SECOND, lost=True), make.run(SECOND), *passes(SECOND)]
    assert Shown(tmp_path, records).is_green


def test_a_failed_plan_shows_until_the_next_one(tmp_path):
    lane = make.nightly(2, name="nightly")
    shown = Shown(tmp_path, [*passes(FIRST), make.job(lane, unpinned="the index is down")])
    assert shown.says("could not be planned")
    assert shown.says("the index is down")
    assert not shown.is_green
    assert Shown(tmp_path, [make.job(FIRST)]).is_green


def test_lost_shards_show_beside_the_failures(tmp_path):
    records = [*fails(FIRST, CASES[:20]), *passes(FIRST, CASES[20:])]
    shown = Shown(tmp_path, [*records, make.run(SECOND, shard=(1, 4), cells=10), *fails(SECOND)])
    assert shown.says("shards 2, 3, 4 of 4 left no results")
    assert shown.badge == "export: 20 failing, incomplete"


def test_shards_that_cannot_import_the_stack_say_why(tmp_path):
    broken = Failure(kind="ImportError", message="undefined symbol: cow")
    runs = [make.run(SECOND, shard=(n, 4), cells=10, broken=broken) for n in (2, 3, 4)]
    runs.append(make.run(SECOND, shard=(1, 4), cells=10))
    shown = Shown(tmp_path, [*passes(FIRST), *runs, *passes(SECOND, CASES[:10])])
    assert shown.says("undefined symbol: cow")


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"status": Status.SKIPPED}, "30 cells got skipped"),
        ({"status": Status.LOWERED, "stage": Stage.SERIALIZE}, "30 cells checked less than before"),
        (None, "30 cells flaked"),
    ],
)
def test_cells_that_stop_giving_evidence(tmp_path, fields, why):
    records = [*passes(FIRST), *passes(SECOND, CASES[30:])]
    if fields:
        records += [make.outcome(case, on=SECOND, **fields) for case in CASES[:30]]
    shown = Shown(tmp_path, records if fields else [*records, *flakes(SECOND, CASES[:30])])
    assert shown.says(why)
    assert (shown.badge, shown.is_green) == ("export: incomplete", False)


def test_a_cell_that_was_always_skipped_or_is_turned_off_is_not_missed(tmp_path):
    records = [*passes(FIRST), *passes(SECOND, CASES[1:])]
    records += [make.outcome("never", on=night, status=Status.SKIPPED) for night in NIGHTS[:2]]
    off = make.outcome("c0", on=SECOND, status=Status.SKIPPED, info=make.info(revision="off"))
    assert Shown(tmp_path, [*records, off]).is_green


@pytest.mark.parametrize("run", [{"cells": 1}, {"cells": 1, "shard": (2, 2), "every_case": True}])
def test_a_regression_stays_open_until_its_cell_passes(tmp_path, run):
    records = [*passes(FIRST), *fails(SECOND), *passes(SECOND, CASES[10:])]
    shown = Shown(tmp_path, [*records, make.run(THIRD, **run), make.outcome("c39", on=THIRD)])
    assert "10 still failing" in shown.front
    assert f"last seen in {SECOND.name}" in shown.front
    assert f"last seen in `{SECOND.name}`" in shown.summary
    assert shown.badge == "export: 10 failing, incomplete"
    grid = json.loads((shown.site / "data" / "grid.json").read_text())
    assert [run[:2] for run in grid["rows"][0]["failing"]] == [[1, 2]]


def test_lowering_alone_does_not_fix_a_wrong_result(tmp_path):
    lowered = make.outcome(on=SECOND, status=Status.LOWERED, stage=Stage.SERIALIZE)
    assert "0 fixed, 1 still failing" in Shown(tmp_path, [make.wrong(on=FIRST), lowered]).front


@pytest.mark.parametrize("unimportable", [False, True])
def test_a_deleted_case_is_dropped_by_a_run_of_every_case(tmp_path, unimportable):
    records = [*fails(FIRST), *passes(FIRST, CASES[10:]), *passes(SECOND, CASES[10:])]
    records.append(make.run(SECOND, cells=30, every_case=True))
    if unimportable:
        records.append(make.failed("models.py", on=SECOND, status=Status.ERROR, stage=Stage.SETUP))
    shown = Shown(tmp_path, records)
    assert shown.is_green is not unimportable
    assert ("10 still failing" in shown.front) is unimportable


def test_a_lane_that_has_gone_quiet_says_so(tmp_path):
    old = make.now() - timedelta(days=3)
    shown = Shown(tmp_path, [make.outcome(on=FIRST, created=old)])
    assert shown.says("gone quiet")
    assert (shown.badge, shown.is_green) == ("export: gone quiet", False)
    (tmp_path / "pyproject.toml").write_text('[tool.harness.report]\nretired = ["nightly"]')
    assert Shown(tmp_path, [make.outcome(on=NEW, created=old)]).badge == "export: no new failures"


def test_a_torch_is_not_ready_if_the_baseline_lost_the_cells_that_it_breaks(tmp_path):
    pinned = [make.nightly(night, Lane.NIGHTLY_EXECUTORCH) for night in (1, 2)]
    records = [*passes(pinned[0], CASES[10:]), *passes(pinned[1], CASES[10:]), *passes(FIRST)]
    records += [make.run(stack, shard=(2, 2), cells=30) for stack in pinned]
    pin = Shown(tmp_path, [*records, *fails(SECOND), *passes(SECOND, CASES[10:])]).pin
    assert f"ready torch {SECOND.versions['torch']}" not in pin
    assert "10 cells not compared" in pin


def test_a_torch_that_hit_a_full_disk_lacks_evidence(tmp_path):
    canary = make.canary()
    records = [*passes(NEW), *passes(canary, CASES[:1]), *full_disk(canary, CASES[1:])]
    pin = Shown(tmp_path, records).pin
    assert "not enough evidence" in pin
    assert "39 cells not compared" in pin


@pytest.mark.parametrize("torch", ["2.16.0", "2.17.0"])
def test_readiness_is_of_the_current_executorch(tmp_path, torch):
    records = [make.outcome(on=stack) for stack in (NEW, make.canary(), make.stack("1.7.0"))]
    pin = Shown(tmp_path, [*records, make.failed(on=make.canary("1.7.0", torch))]).pin
    assert "✓ ready" not in pin
    assert "not ready No newer torch in canary is shown to be clear with executorch 1.7.0" in pin


def test_without_its_own_baseline_a_bug_is_not_laid_to_torch(tmp_path):
    pin = Shown(tmp_path, [make.outcome(on=NEW), make.failed(on=FIRST)]).pin
    for fact in ("not enough evidence", "1.6.0 torch 2.15.0", "may not be due to torch"):
        assert fact in pin


def test_a_flaky_old_file_is_flaky(tmp_path):
    flow = "xnnpack-from-1.5.1"
    records = [make.outcome(case, flow, NEW, fresh=True) for case in "abc"]
    records.append(make.failed("c", flow, NEW, kind="SIGSEGV", status=Status.CRASHED, fresh=True))
    assert "1.5.1 ≈ 1/3" in Page(render(tmp_path, records) / "old-files.html").text


def test_a_vacuous_pass_ticks_no_operator(tmp_path):
    metrics = Metrics(undelegated={"aten.relu": 1})
    records = [make.outcome(on=OLD, metrics=metrics), make.outcome(metrics=metrics, vacuous=True)]
    page = Page(render(tmp_path, records) / "operators" / f"{slug('portable')}.html")
    assert "aten.relu ✓ K ∅ K" in page.text


def test_vacuous_passes_are_not_counted_as_passes(tmp_path_factory):
    powerless = [make.outcome(case, on=FIRST, vacuous=True) for case in CASES[:3]]
    alone = Shown(tmp_path_factory.mktemp("alone"), powerless)
    assert not alone.is_green
    assert "no cell has a verdict" in alone.front

    others = [o for night in (FIRST, SECOND) for o in passes(night, CASES[3:5])]
    again = [make.outcome(case, on=SECOND, vacuous=True) for case in CASES[:3]]
    mixed = Shown(tmp_path_factory.mktemp("mixed"), [*powerless, *again, *others])
    assert mixed.is_green
    assert "2 passed of 2" in mixed.front
    stack = json.loads((mixed.site / "data/report.json").read_text())["lanes"][0]["stacks"][-1]
    assert (stack["statuses"], stack["vacuous"]) == ({"passed": 5}, 3)
