import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest

from harness.analysis import ChangeKind, fingerprint
from harness.analysis.comparison import compare
from harness.history import History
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
    assert page.evaluate("navigator.clipboard.readText()") == card.locator("code").inner_text()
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
        (row) => [row.case, row.flow, changeBetween(row, stackById(from), stackById(to))])"""
    kinds = set()
    with History.open(site.parent / "results" / "results.db") as history:
        for pair in permutations([OLD, NEW, MAC, CANARIES[1], NIGHTS[0]], 2):
            groups = [g for g in compare(history, *pair).groups if g.kind != ChangeKind.METRIC]
            expected = {(*cell, group.kind) for group in groups for cell in group.cells}
            found = page.evaluate(script, [stack_id(stack) for stack in pair])
            assert {tuple(row) for row in found if row[2]} == expected
            kinds.update(group.kind for group in groups)
    assert len(kinds) == 3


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
