import os
import shlex
import shutil
import threading
from datetime import timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest

from harness.analysis import fingerprint
from harness.analysis.stack_diff import compare
from harness.history import History
from harness.records import Metrics, Stage
from harness.report.model import stack_id
from harness.report.words import slug
from tests import factories as make
from tests.report.histories import CANARIES, HOSTILE, MAC, NEW, NIGHTS, OLD, fusion, render

pytestmark = pytest.mark.browser

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
PAGES = [
    "index.html",
    "grid.html",
    f"case/{slug('gelu')}.html",
    f"failure/{fingerprint(fusion('conv[a]', NEW))}.html",
    f"stack/{stack_id(NEW)}.html",
    "failures.html",
    "stacks.html",
    "operators.html",
    "old-files.html",
]


@pytest.fixture(scope="module")
def tab():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.fail("put chromium on PATH, or name a Chromium or Chrome in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        browser.close()


@pytest.fixture
def page(tab):
    """Fails the test on any console error, dialog, or request that fails or leaves the site."""
    faults = []
    local = ("file://", "http://127.0.0.1:")
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(local) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


@pytest.fixture
def served(site):
    """The site under a sub-path, as on GitHub Pages."""
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}"
        server.shutdown()


def cases(page):
    return page.locator("#results tbody th").all_text_contents()


def test_from_the_front_page_to_a_failure_its_case_and_the_grid(page, served):
    page.goto(f"{served}/")
    assert page.locator("time").first.inner_text().endswith("ago")
    card = page.locator("#new article").first
    card.get_by_role("button", name="Copy").click()
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == card.locator(".command code").inner_text()
    )
    card.get_by_role("link", name="fusion broke").click()
    folded = page.locator("pre", has_text="torch/fx/a.py")
    folded.wait_for(state="attached")
    assert not folded.is_visible()
    page.get_by_text("2 frames in torch, executorch").press("Enter")
    assert folded.is_visible()
    page.get_by_role("link", name="conv[b]").last.click()
    page.wait_for_url("**/case/*")
    assert page.locator("h1").inner_text() == "conv[b]"
    page.get_by_role("link", name="Grid", exact=True).click()
    page.locator("#results").get_by_role("link", name="gelu").click()
    page.wait_for_url("**/case/gelu*")
    assert page.get_by_role("img").count() == 6


def test_filters_are_kept_in_the_url(page, site):
    page.goto((site / "grid.html").as_uri())
    page.keyboard.press("/")
    page.keyboard.type("FUSION broke")
    assert cases(page) == ["conv[a]", "conv[b]"]
    page.locator("[name=q]").fill("")
    page.locator("[name=flow]").select_option("xnnpack")
    page.locator("[name=status]").select_option("passed")
    page.locator("[name=tag]").select_option("core")
    page.locator("[name=changed]").check()
    assert page.url.endswith("grid.html?status=passed&flow=xnnpack&tag=core&changed=1")
    page.reload()
    assert cases(page) == ["gelu"]
    page.get_by_role("button", name="Clear").click()
    page.wait_for_url("**/grid.html")
    assert len(cases(page)) == 15


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("platform=macos-arm64", ["apple"]),
        ("status=flaky", ["unsteady"]),
        ("lane=nightly&status=failing", ["always", "linear"]),
        ("lane=canary&changed=1", ["linear"]),
        ("from=nightly:2026-08-01&to=nightly:2026-08-19&changed=1", ["linear"]),
        ("from=1.5.1&to=1.6.0&changed=1&tag=core", ["gelu"]),
        ("flow=gone", []),
        ("lane=canary&changed=0&q=always", ["always"]),
    ],
)
def test_each_filter(page, site, query, expected):
    page.goto(f"{(site / 'grid.html').as_uri()}?{query}")
    assert cases(page) == expected


def test_a_table_is_filtered_from_its_url(page, site):
    page.goto((site / "failures.html").as_uri())
    page.get_by_label("Filter").fill("fusion")
    page.reload()
    assert page.locator("tbody a.cause:visible").all_inner_texts() == ["RuntimeError: fusion broke"]


def test_a_phone_opens_the_grid_at_the_newest_stack(page, site):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((site / "grid.html").as_uri())
    box = page.locator("#results thead a").last.bounding_box()
    assert 0 < box["x"] + box["width"] <= 360


def test_earlier_stacks_and_further_rows_are_a_click_away(page, tmp_path):
    records = [make.outcome(f"case{number}", on=NIGHTS[-1]) for number in range(200)]
    site = render(tmp_path, records + [make.outcome("early", on=night) for night in NIGHTS[:-1]])
    page.goto((site / "grid.html").as_uri())
    page.get_by_role("button", name="Show more").click()
    assert len(cases(page)) == 201
    page.get_by_role("button", name="earlier").click()
    days = page.locator("#results thead a").all_text_contents()
    assert days == [str(night.day) for night in NIGHTS[:6]]


def test_comparing_in_the_grid_agrees_with_harness_diff(page, site):
    page.goto((site / "grid.html").as_uri())
    script = """([from, to]) => rows.map(
        (row) => [row.case, row.flow, between(row, stackById(from), stackById(to))])"""
    answers = set()
    with History.open(site.parent / "results" / "results.db") as history:
        for pair in permutations([OLD, NEW, MAC, CANARIES[1], NIGHTS[0]], 2):
            diff = compare(history, *pair)
            expected = {(*cell, group.kind) for group in diff.groups for cell in group.cells}
            expected |= {(*cell, why) for why, cells in diff.apart.items() for cell in cells}
            found = page.evaluate(script, [stack_id(stack) for stack in pair])
            assert {tuple(row) for row in found if row[2]} == expected
            answers.update(row[2] for row in expected)
    assert len(answers) == 9


def test_distant_stacks_are_compared_in_full(page, tmp_path):
    edited = make.info(revision="edited")
    records = [make.outcome("edited", on=NIGHTS[0]), make.failed("edited", on=NIGHTS[2])]
    records.append(make.failed("edited", on=NIGHTS[2], info=edited))
    for night, size, error in zip(NIGHTS, (50_000, 52_000, 54_000), (0.001, 0.1, 5), strict=False):
        records.append(make.outcome("grows", on=night, metrics=Metrics(pte_size=size)))
        records.append(make.wrong("wrong", on=night, error=error))
    grid = (render(tmp_path, records) / "grid.html").as_uri()
    page.goto(f"{grid}?from={NIGHTS[0].name}&to={NIGHTS[2].name}")
    kinds = page.locator(".verdict .pill").all_inner_texts()
    assert kinds == ["regression", "worse metric", "different failure"]


def test_a_comparison_follows_the_platform_and_its_command_runs(page, tmp_path, harness):
    old_mac = make.stack("1.5.1", "2.14.0", platform="macos-arm64")
    records = [make.outcome(on=stack) for stack in (OLD, NEW, old_mac)] + [make.wrong(on=MAC)]
    grid = (render(tmp_path, records) / "grid.html").as_uri()
    page.goto(f"{grid}?from=1.5.1&to=1.6.0&changed=1")
    assert cases(page) == []
    page.locator("[name=platform]").select_option("macos-arm64")
    assert cases(page) == ["add"]
    assert "regressions 1" in harness(*shlex.split(page.locator("#diff code").inner_text())[1:])[1]
    page.goto(f"{grid}?from={stack_id(NEW)}&to={stack_id(MAC)}")
    assert "regressions 1" in harness(*shlex.split(page.locator("#diff code").inner_text())[1:])[1]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("from=9.9.9&to=1.6.0", "has no stack “9.9.9”"),
        ("until=gone", "has no stack “gone”"),
        ("from=1.5.1&to=1.6.0&lane=nightly", "filters leave out"),
    ],
)
def test_stacks_that_cannot_be_shown_get_a_message(page, site, query, complaint):
    page.goto(f"{(site / 'grid.html').as_uri()}?{query}")
    assert complaint in page.get_by_role("alert").inner_text()
    assert cases(page) == []


def test_the_readers_clock_tells_that_a_lane_has_gone_quiet(page, tmp_path):
    front = (render(tmp_path, [first := make.outcome(on=NIGHTS[0])]) / "index.html").as_uri()
    clocked = page.context.browser.new_page()
    for days, tone in ((1, "good"), (3, "warn")):
        clocked.clock.set_fixed_time(first.created + timedelta(days=days))
        clocked.goto(front)
        lane = clocked.locator("ul.lanes li")
        assert lane.get_attribute("class") == tone
        assert ("gone quiet" in lane.inner_text()) == (tone == "warn")
    clocked.close()


def test_failures_are_found_by_any_case_or_flow(page, site):
    page.goto((site / "failures.html").as_uri())
    for words in ("conv[a]", "conv[b] xnnpack"):
        page.get_by_label("Filter").fill(words)
        assert page.locator("tbody a.cause:visible").count() == 1
    page.get_by_label("Filter").fill("nothing like it")
    assert page.get_by_role("status").inner_text() == "No matches."


def test_operators_are_found_by_their_usual_names_in_any_flow(page, tmp_path):
    metrics = Metrics(delegated={"aten.convolution": 1, "aten.add": 1, "aten.relu": 1})
    site = render(tmp_path, [make.outcome(flow=flow, metrics=metrics) for flow in ("one", "two")])
    page.goto((site / "operators.html").as_uri())
    spellings = {"conv2d": "convolution", "aten.add.Tensor": "add", "aten::add": "add"}
    for typed, operator in spellings.items():
        page.get_by_label("Operator", exact=True).fill(typed)
        assert page.locator("tbody th:visible").all_inner_texts() == [f"aten.{operator}"]
    page.get_by_role("link", name="two").click()
    page.wait_for_url("**/operators/two*")
    assert page.locator("tbody th:visible").all_inner_texts() == ["aten.add"]


@pytest.fixture(scope="module")
def wide_site(tmp_path_factory):
    releases = [make.stack(f"1.{minor}.0") for minor in range(14)]
    names = [f"masked_transformer_with_a_long_name[variant{n}]" for n in range(160)]
    flow, stage = "coreml-whole-module", Stage.SERIALIZE
    records = [make.failed(name, flow, on, stage=stage) for name in names for on in releases]
    return render(tmp_path_factory.mktemp("wide"), records)


def test_fourteen_releases_fit_and_keep_their_heads(page, wide_site):
    page.goto((wide_site / "grid.html").as_uri())
    heads, flows = page.locator("#results thead a"), page.locator("#results td.label").first
    assert heads.first.bounding_box()["x"] >= sum(flows.bounding_box()[k] for k in ("x", "width"))
    assert heads.last.bounding_box()["x"] < 1280
    page.locator("#results tbody tr").nth(100).scroll_into_view_if_needed()
    assert 0 <= heads.first.bounding_box()["y"] < 200


def test_more_rows_get_the_focus_and_outlast_a_visit(page, wide_site):
    page.goto((wide_site / "grid.html").as_uri())
    page.get_by_role("button", name="Show more").click()
    assert page.evaluate("document.activeElement.textContent") == cases(page)[150]
    page.keyboard.press("Enter")
    page.wait_for_url("**/case/*")
    page.go_back()
    assert len(cases(page)) == 160


@pytest.mark.parametrize("width", [360, 900])
def test_names_are_whole_and_the_focus_is_never_hidden(page, wide_site, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((wide_site / "grid.html").as_uri())
    name = page.locator("#results tbody th").first
    assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    name.locator("a").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("""() => {
        const { x, y, width, height } = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === document.activeElement;
    }""")


def test_a_phone_shows_each_stacks_counts(page, site):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((site / "stacks.html").as_uri())
    box = page.locator("[data-label=Errors]").first.bounding_box()
    assert box["x"] + box["width"] <= 360


def test_markup_in_names_is_shown_and_never_run(page, hostile_site):
    page.goto((hostile_site / "grid.html").as_uri())
    assert HOSTILE in cases(page)
    page.locator("#results td.failed a").click()
    page.wait_for_url("**/failure/*")
    assert "<img src=x" in page.locator("h1").inner_text()
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("name", PAGES)
def test_accessible_in_light_and_on_a_dark_phone(page, served, name):
    from axe_playwright_python.sync_playwright import Axe

    page.goto(f"{served}/{name}")
    for scheme, width in (("light", 1280), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        violations = Axe().run(page).response["violations"]
        serious = [v for v in violations if v["impact"] in ("serious", "critical")]
        assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
