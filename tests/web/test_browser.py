"""The pages in real Chromium, served by the real command."""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from behaviour_assets.web.app import PAGES
from tests.commands import COMMAND, behaviour, behaviour_json, free_port
from tests.servers import program, running

pytestmark = pytest.mark.slow

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
CONTROLS = "a[href], button, select, input:not([type=hidden]), summary"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, behaviour(folder, "demo").stdout


@pytest.fixture(scope="module")
def every_page(demo):
    row = behaviour_json(demo[0], "detections", "--counter", "loop")["rows"][0]
    with serving(demo[0]) as url:
        yield [url + (f"trace?id={row['trace_id']}" if name == "trace" else name) for name in PAGES]


@contextmanager
def serving(folder, *options, **environment):
    port = free_port()
    command = [*COMMAND, "--home", folder / "home", "serve", "--port", port, *options]
    with running(command, folder / f"{port}.log", port, cwd=folder, env=os.environ | environment):
        yield f"http://127.0.0.1:{port}/"


def test_from_home_to_a_review_that_is_there_after_a_restart(browser, demo):
    folder, tab = demo[0], browser.new_page()
    with serving(folder) as url:
        tab.goto(url)
        tab.get_by_role("link", name="View release").click()
        expect(tab.get_by_role("status")).to_contain_text("Release 2.4.0 is outside its bands against 2.3.0")

        tab.get_by_label("Cut").fill("agent:billing-bot")
        tab.get_by_label("Cut").press("Enter")
        expect(tab.get_by_role("status")).to_contain_text("inside its bands against 2.3.0")
        tab.get_by_label("Cut").fill("agent:support-bot")
        tab.get_by_label("Compare with").select_option("2.2.0")
        tab.get_by_label("Counter").select_option("has_loop")
        tab.get_by_role("button", name="Apply").click()
        tab.wait_for_url("**counter=has_loop**")
        tab.reload()
        verdict = behaviour_json(folder, "verdict", "--against", "2.2.0", "--cut", "agent:support-bot")
        expect(tab.get_by_role("status")).to_contain_text("outside its bands against 2.2.0")
        expect(tab.get_by_role("status")).to_contain_text(f"{verdict['traces']} traces against")
        expect(tab.get_by_label("Compare with")).to_have_value("2.2.0")

        opened = tab.locator("#row20 [title]").first
        trace = opened.get_attribute("title")
        opened.get_by_role("link").click()
        expect(tab.get_by_role("heading", level=1)).to_contain_text(trace)
        expect(tab.locator("#shown")).to_contain_text("Loop: 3 of")
        tab.get_by_role("link", name="Runs with a loop · Loop").click()
        expect(tab.get_by_label("Counter")).to_have_value("has_loop")

        row = tab.get_by_role("row").filter(has=tab.locator(f"[title='{trace}']"))
        for words in ("Not a problem", "Real change"):
            row.get_by_role("button", name=words).press("Enter")
            expect(row.get_by_role("button", pressed=True)).to_contain_text(words)
        expect(row).to_be_in_viewport()
        with tab.expect_download() as download:
            tab.get_by_role("link", name="Export CSV").click()
        assert download.value.path().read_text("utf-8").count("real-change") == 1

    with serving(folder, "--read-only") as url:
        tab.goto(f"{url}trace?id={trace}")
        expect(tab.get_by_role("row", name="Runs with a loop")).to_contain_text("Real change")
        expect(tab.get_by_role("button")).to_have_count(0)
    rows = behaviour_json(folder, "detections", "2.4.0")["rows"]
    assert [(r["trace_id"], r["counter"], r["review"]) for r in rows if r["review"]] == [
        (trace, "has_loop", "real-change")
    ]


@pytest.mark.parametrize("width", [360, 920, 1280])
def test_every_page_fits_its_window_and_fetches_nothing_else(browser, every_page, width):
    tab, requests, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    for url in every_page:
        assert tab.goto(url).status == 200
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, url
    assert (requests, complaints) == (every_page, [])


def test_the_keyboard_reaches_everything(browser, every_page):
    tab = browser.new_page()
    for url in every_page:
        tab.goto(url)
        controls = tab.locator(CONTROLS).filter(visible=True).element_handles()
        assert len(controls) > 6
        for control in controls:
            tab.keyboard.press("Tab")
            outline = control.evaluate("one => one === document.activeElement && getComputedStyle(one).outlineStyle")
            assert outline == "solid", (url, control.inner_text())


def test_the_demos_report_opens_with_no_server(browser, demo):
    (path,) = demo[0].glob("home/**/report.html")
    assert str(path) in demo[1].splitlines()[-1]
    written = behaviour_json(demo[0], "report", "2.3", "--out", "ci/2.3.html", "--cut", "agent:support-bot")["path"]
    tab, requests = browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))
    for file, words in {path: "2.4.0 is outside", written: "2.3.0 is inside"}.items():
        tab.goto(f"file://{file}")
        expect(tab.get_by_role("status")).to_contain_text(words)
    assert len(requests) == 2


def test_the_token_is_asked_for(browser, demo):
    assert "BEHAVIOUR_TOKEN" in behaviour(demo[0], "serve", "--host", "0.0.0.0", status=2).stderr
    with serving(demo[0], BEHAVIOUR_TOKEN="sesame") as url:
        for password, status in {"wrong": 401, "sesame": 200}.items():
            tab = browser.new_page(http_credentials={"username": "me", "password": password})
            assert tab.goto(url).status == status
        port = url.strip("/").rpartition(":")[2]
        assert "choose another --port" in behaviour(demo[0], "serve", "--port", port, status=2).stderr
