"""The HTML report, in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright
from report import samples
from support import muzz, require


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a campaign's page. The test fails if that logs an error or asks for another file."""
    complaints = []

    def open_page(out, fragment="", **options):
        file = tmp_path / "report.html"
        file.write_text(muzz("report", out, "--format", "html").stdout)
        page = browser.new_page(**options)
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or complaints.append(r.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert complaints == []


def test_the_timeline_has_a_lane_for_each_thread_beside_the_source(visit, tmp_path):
    page = visit(samples.campaign(tmp_path / "out", [samples.finding()]))
    expect(page.locator(".lanes thead th")).to_have_text(["", "T1 (count)", "T2 (count)"])
    steps = page.locator(".step")
    expect(steps).to_have_count(3)
    first, second, third = (step.bounding_box() for step in steps.all())
    assert first["x"] == third["x"] < second["x"] < page.locator(".source").bounding_box()["x"]
    assert first["y"] < second["y"] < third["y"]

    steps.nth(1).click()
    expect(page.locator(".source .here")).to_contain_text("line_11(count);")
    page.get_by_label("Show all 12 steps").check()
    expect(steps).to_have_count(12)


def test_a_long_run_says_what_is_left_out(visit, tmp_path):
    finding = samples.finding(steps=400, total_steps=1_000_000)
    page = visit(samples.campaign(tmp_path / "out", [finding]))
    page.get_by_label("Show 400 of the run's 1,000,000 steps").check()
    expect(page.locator(".skip").first).to_have_text("2,499 steps left out")


def test_of_many_findings_only_those_opened_are_drawn(visit, tmp_path):
    out = samples.campaign(tmp_path / "out", [samples.finding(number) for number in range(100)])
    page = visit(out, "#deadlock-0042")
    expect(page.locator(".account")).to_have_count(1)
    page.locator("#deadlock-0042").get_by_role("link").click()
    expect(page.locator("#deadlock-0001 .lanes")).to_be_visible()

    page.get_by_label("Filter findings").fill("DEADLOCK-005 count.c")
    expect(page.locator(".finding:visible")).to_have_count(16)
    page.locator("#deadlock-0050 summary").click()
    expect(page.locator("#deadlock-0050 .lanes")).to_be_visible()


def test_a_clean_campaign_shows_what_it_covered(visit, tmp_path):
    source = tmp_path / "pool.c"
    source.write_bytes(b"\xef\xbb\xbfint a, b;\r\na++;\r\n\r\nb++;\r\n")
    shared = [(str(source), 2, "f", True), (str(source), 4, "f", False), ("/gone.c", 1, "g", True)]
    page = visit(samples.campaign(tmp_path / "out", shared=shared))
    expect(page.locator(".verdict")).to_contain_text("No findings")
    expect(page.locator("figure polyline")).to_have_count(3)
    listing, gone = page.locator(".listing").all()
    expect(listing.locator("tr.tried td")).to_have_text(["a++;", "both orders"])
    expect(listing.locator("tr.untried td")).to_have_text(["b++;", "one order"])
    expect(gone).to_contain_text("cannot be read")


def test_markup_comes_out_as_text(visit, tmp_path):
    page = visit(samples.odd_campaign(tmp_path))
    page.locator("#deadlock-0002 summary").click()
    expect(page.locator(".account")).to_have_count(2)
    expect(page.locator("#injected, img")).to_have_count(0)
    for part in (".what", ".step", ".source .here", ".waits", ".stacks", "tr.untried", "h1"):
        expect(page.locator(part).first).to_contain_text(f"{samples.MARKUP}\\x1b")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_colour_scheme_and_fits_a_phone(visit, tmp_path, scheme):
    out = samples.campaign(tmp_path / "out", [samples.finding()])
    page = visit(out, color_scheme=scheme, viewport={"width": 380, "height": 700})
    expect(page.locator(".lanes")).to_be_visible()
    red = page.evaluate(r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
