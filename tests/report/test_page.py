"""The HTML report, in headless Chromium, and its links and history in Firefox too."""

import re
import shlex
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright
from report import samples
from report.firefox import firefox
from support import build, fuzz, muzz, require

from muzz.findings.model import Frame, Stack

# The address, the findings that are drawn and in sight, the count, and the start of any alert.
STATE = """[
  location.hash,
  ...[...document.querySelectorAll(".finding[open]:not([hidden]):has(.step)")].map((e) => e.id),
  document.querySelector("#count").textContent.replace(" findings", ""),
  ...[...document.querySelectorAll("[role=alert]:not([hidden])")].map((e) => e.textContent),
].join(" ").split(". ")[0].trim()"""
JOURNEY = [
    ("look", None, "deadlock-0001 3 of 3"),
    ("click", "#deadlock-0002 summary", "#deadlock-0002 deadlock-0001 deadlock-0002 3 of 3"),
    ("reload", None, "#deadlock-0002 deadlock-0002 3 of 3"),
    ("choose", ("kind", "deadlock"), "#deadlock-0002?kind=deadlock deadlock-0002 2 of 3"),
    ("reload", None, "#deadlock-0002?kind=deadlock deadlock-0002 2 of 3"),
    ("run", "history.back()", "#deadlock-0002 deadlock-0002 3 of 3"),
    ("run", "history.back()", "deadlock-0001 3 of 3"),
    ("run", "history.forward()", "#deadlock-0002 deadlock-0002 3 of 3"),
    ("choose", ("file", "src/pool.c"), "#findings?file=src%2Fpool.c 2 of 3"),
    ("choose", ("kind", "race"), "#findings?kind=race&file=src%2Fpool.c 1 of 3"),
    ("click", "#race-0003 summary", "#race-0003?kind=race&file=src%2Fpool.c race-0003 1 of 3"),
    ("click", "#race-0003 a", "#deadlock-0001 deadlock-0001 3 of 3"),
    ("run", "location.hash = 'race-f'", "#race-f 3 of 3 This report has no finding race-f"),
]
IS_UNCOVERED = """step => {
  const box = step.getBoundingClientRect();
  return [box.top + 3, box.bottom - 3].every(
    (y) => step.contains(document.elementFromPoint(box.left + box.width / 2, y)));
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


def write_page(out, folder):
    file = folder / "report.html"
    file.write_text(muzz("report", out.name, "--format", "html", cwd=out.parent).stdout)
    return file


def lies_within(inner, outer):
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(
        b[start] - 1 <= a[start] and a[start] + a[size] <= b[start] + b[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a campaign's page. The test fails if that logs an error or asks for another file."""
    complaints = []

    def open_page(out, fragment="", **options):
        file = write_page(out, tmp_path)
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


def mixed_campaign(folder):
    """The name of one file is the end of another's, and a summary mentions another kind."""
    race = replace(samples.finding(3, text="pool"), id="race-0003", kind="race", summary="deadlock")
    findings = [samples.finding(1, text="pool"), samples.finding(2, text="threadpool"), race]
    return samples.campaign(folder / "out", findings)


def test_the_address_keeps_the_finding_and_the_filter(visit, tmp_path):
    page = visit(mixed_campaign(tmp_path))
    for action, subject, state in JOURNEY:
        match action:
            case "click":
                page.locator(subject).click()
            case "choose":
                page.select_option(f"[name={subject[0]}]", subject[1])
            case "run":
                page.evaluate(subject)
            case "reload":
                page.reload()
        expect_soon(lambda: page.evaluate(STATE), state)


def test_the_address_does_so_in_firefox_too(tmp_path):
    with firefox(tmp_path / "profile") as send:

        def click(selector):
            [element] = send("FindElement", using="css selector", value=selector).values()
            send("ElementClick", id=element)

        send("Navigate", url=write_page(mixed_campaign(tmp_path), tmp_path).as_uri())
        for action, subject, state in JOURNEY:
            match action:
                case "click":
                    click(subject)
                case "choose":
                    click("[name={}] [value='{}']".format(*subject))
                case "run":
                    send("ExecuteScript", script=subject)
                case "reload":
                    send("Refresh")
            expect_soon(lambda: send("ExecuteScript", script=f"return {STATE}"), state)


def expect_soon(read, expected):
    deadline = time.monotonic() + 10
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == expected


def test_the_keyboard_copies_the_link_and_a_command_that_works_anywhere(visit, tmp_path):
    page = visit(mixed_campaign(tmp_path), permissions=["clipboard-read", "clipboard-write"])

    def copy(label):
        page.get_by_role("button", name=label).press("Enter")
        expect(page.get_by_role("button", name=label)).to_have_count(0)
        return page.evaluate("navigator.clipboard.readText()")

    assert copy("Copy link") == f"{page.url}#deadlock-0001"
    folder = tmp_path / "out/findings/deadlock-0001"
    assert shlex.split(copy("Copy command")) == ["muzz", "replay", str(folder)]


def test_few_and_many_threads_stay_readable_at_every_width(visit, tmp_path):
    page = visit(samples.campaign(tmp_path / "out", [samples.ring(0, 5), samples.ring(1, 100)]))
    five, hundred = page.locator(".finding").all()
    expect(five.locator("thead th")).to_have_text(["", *(f"T{n} (dine)" for n in range(1, 6))])
    expect(five.locator(".graph .arrow")).to_have_text([f"forks[{n % 5}]" for n in range(1, 6)])
    expect(five.locator(".graph")).to_have_attribute("aria-label", re.compile("T5 waits for T1"))
    hundred.locator("summary").click()
    stuck = hundred.locator("tr:has(.is-wait)").first
    expect(stuck).to_contain_text("T1 (dine)")
    assert lies_within(stuck, hundred.locator(".lanes"))
    expect(hundred.locator(".graph .node").last).to_have_text("90 more")

    for width in (1280, 800, 420):
        page.set_viewport_size({"width": width, "height": 700})
        expect(five.locator(".lanes.listed")).to_have_count(int(width == 420))
        assert five.locator(".lanes").evaluate("box => box.scrollWidth <= box.clientWidth")
        steps = five.locator(".step").all()
        steps[0].focus()
        for key, index in [*(("ArrowDown", n) for n in range(1, 10)), ("ArrowUp", 8), ("Home", 0)]:
            page.keyboard.press(key)
            expect(steps[index]).to_be_focused()
            assert steps[index].evaluate(IS_UNCOVERED), (width, index)


def test_steps_have_the_numbers_of_the_text_and_a_stack_can_be_shown_whole(visit, tmp_path):
    finding = samples.finding()
    steps = [replace(step, key=step.index in (2, 7)) for step in finding.steps]
    frames = (Frame("lock", folded=True), *(Frame(f"f{n}", "a.c", n) for n in range(1, 70)))
    finding = replace(finding, steps=tuple(steps), stacks=(Stack("waits", 1, frames, cut=True),))
    out = samples.campaign(tmp_path / "out", [finding])
    text = muzz("report", out).stdout
    assert "2. T2  writes count (7)" in text
    assert "(and 61 more frames, which `muzz replay` shows)" in text
    page = visit(out)
    page.get_by_label("Show all 12 steps").check()
    expect(page.locator(".lanes tr", has_text="count (7)").locator("th")).to_have_text("2")
    page.get_by_label("Show all 70 frames").check()
    expect(page.locator(".stacks li")).to_have_count(70)
    expect(page.locator(".stacks")).to_contain_text("deeper frames were not recorded")


def test_a_call_that_was_never_reached_leads_to_its_line(visit, tmp_path):
    program = build(Path(__file__).with_name("covered.c"))
    fuzz(program, tmp_path / "out", "--detect", "deadlock", runs=5000, status=0)
    page = visit(tmp_path / "out")
    expect(page.locator("#next")).to_be_visible()
    page.locator(".gaps li", has_text="wait in watch").get_by_role("button").click()
    expect(page.locator(".covered tr.never:focus")).to_contain_text("pthread_cond_wait")
    expect(page.locator(".covered tr.alone").first).to_contain_text("notes = 1")
