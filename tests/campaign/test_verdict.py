"""The verdict: what it rests on, how each format gives it, and what --ignore does to it."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cases import PROGRAMS
from msgspec.structs import replace
from report import samples
from support import build, fuzz, kinds, muzz, report

from muzz.campaign.doubts import Doubts
from muzz.campaign.events import Started, Totals
from muzz.campaign.verdict import judge
from muzz.findings.model import Unconfirmed

ENDINGS = Path(__file__).with_name("endings.c")


def test_a_clean_search_counts_how_its_runs_ended_and_says_what_was_off(tmp_path):
    (tmp_path / "rules").write_text("# Known.\nrace:withdraw\n")
    options = "--detect", "crash,race", "--suppressions", tmp_path / "rules"
    result = fuzz(build(ENDINGS), tmp_path / "out", *options, runs=300, status=0)
    assert (result["verdict"], result["reasons"]) == ("clean", [])
    others = dict.fromkeys(("nonzero_exit", "failed", "timed_out", "out_of_memory"), 0)
    assert result["outcomes"] == {"finished": 300, **others}
    text = muzz("report", tmp_path / "out").stdout
    assert "off: memory, " in text
    assert "Suppressed by 1 rule: race:withdraw." in text


def test_a_program_that_starts_no_thread_is_inconclusive_in_every_format(tmp_path, inputs):
    seeds, out = inputs(b"u"), tmp_path / "out"
    done = muzz("fuzz", "-o", out, "-i", seeds, "-E", 1, "--", build(ENDINGS), "-", status=3)
    assert f"On {seeds}/0 it exited with 2 after " in done.stderr
    assert "and started no thread.\n    | usage: endings [-]\n" in done.stderr

    def shown(form):
        return muzz("report", out, "--format", form).stdout

    result = report(out)
    [reason] = result["reasons"]
    assert reason.startswith("No run started a thread")
    assert (result["verdict"], result["outcomes"]["nonzero_exit"]) == ("inconclusive", 1)
    for text in (done.stdout, shown("html")):
        assert "Inconclusive" in text
        assert reason in text
    assert ElementTree.fromstring(shown("junit")).find(".//error").get("message") == reason
    [run] = json.loads(shown("sarif"))["runs"]
    assert run["properties"]["verdict"] == "inconclusive"
    assert not run["invocations"][0]["executionSuccessful"]

    # Correcting the arguments is the remedy, so that must not be refused.
    assert fuzz(build(ENDINGS), out, runs=50, status=0)["runs"] == 50


def test_a_program_that_rejects_every_input_is_pointed_out(tmp_path, inputs):
    seeds = "-i", inputs(b"error")
    result = fuzz(build(ENDINGS), tmp_path, *seeds, arguments=["-"], runs=1, status=0)
    assert (result["outcomes"]["finished"], result["outcomes"]["nonzero_exit"]) == (0, 1)
    assert "Next: No run exited with 0" in muzz("report", tmp_path).stdout


def test_a_starting_input_has_to_reach_its_end(tmp_path, inputs):
    def search(*options, **more):
        return fuzz(build(ENDINGS), tmp_path, "--detect", "race", *options, arguments=["-"], **more)

    [reason] = search("-i", inputs(b"x", b"y"), runs=1, status=3)["reasons"]
    assert "stopped before it had run a starting input" in reason
    seeds = inputs(b"x", b"abort")
    (seeds / "1").rename(seeds / "no UTF-8 \udcff")
    [reason] = search("-i", seeds, runs=50, status=3)["reasons"]
    assert f"never ran to its end on {seeds}/no UTF-8 \\udcff: it crashed" in reason
    assert search(runs=0, status=3)["reasons"]
    search("-i", inputs(b"x"), runs=50, status=0)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_deadline_leaves_an_endless_run_undecided(tmp_path, jobs):
    """With an hour for each run, only the deadline can end this command."""
    (tmp_path / "behaviour").write_text("count for ever")
    options = "-V", 0.5, "-t", 3_600_000, "-j", jobs
    result = fuzz(build(ENDINGS), tmp_path / "out", *options, cwd=tmp_path, status=3)
    assert (result["verdict"], result["findings"]) == ("inconclusive", [])


def test_a_starting_input_is_checked_for_races_even_if_the_kernel_schedules_it(tmp_path):
    """The first run leaves muzz's scheduler, and the second is the last of the search."""
    assert kinds(fuzz(build(PROGRAMS / "uncontrolled.c"), tmp_path, runs=2)) == ["race"]


def test_ignored_findings_are_listed_and_leave_the_status_0(tmp_path):
    program, out, file = build(ENDINGS, "-DBUG"), tmp_path / "out", tmp_path / "known"
    [found] = fuzz(program, out, "--stop-on-finding", status=1)["findings"]
    file.write_bytes(f"\ufeff# Known\r\n\r\n {found['id'].upper()} # why\r\nrace-00\r\n".encode())
    asked = muzz("report", out, "--ignore", file, "--format", "json").stdout
    assert json.loads(asked)["verdict"] == "clean"

    result = fuzz(
        program, tmp_path / "new", "--ignore", file, "--stop-on-finding", runs=500, status=0
    )
    assert (result["verdict"], result["runs"], kinds(result)) == ("clean", 500, [])
    assert [each["id"] for each in result["ignored"]] == [found["id"]]
    assert result["unused_ignores"] == ["race-00"]
    assert kinds(fuzz(program, tmp_path / "new", runs=1, status=1)) == ["crash"]

    file.write_text("crash-01\nwithdraw\n")
    assert "known, line 2: 'withdraw'" in muzz("report", out, "--ignore", file, status=2).stderr


def test_an_unconfirmed_failure_is_inconclusive(tmp_path):
    result = report(samples.campaign(tmp_path, unconfirmed=[samples.finding(7)]))
    assert result["verdict"] == "inconclusive"
    assert result["reasons"][0].startswith("deadlock-0007 is unconfirmed.")


def test_an_unconfirmed_failure_is_not_called_one_to_mend():
    facts = {"outcome": "crash", "code": 6, "seconds": 0.1, "threads": 1}
    doubts = Doubts(unfinished={"a": Started(fingerprint="a", name="a", ending="failed", **facts)})
    totals, failure = Totals(runs=1), Unconfirmed(samples.finding(7), "It did not recur.")
    assert "Mend" in "".join(judge(totals, doubts, [], []).reasons)
    [reason] = judge(totals, doubts, [], [failure]).reasons
    assert "is unconfirmed" in reason


@pytest.mark.parametrize(
    ("timed_out", "discounted", "ignored", "name"),
    [
        (10, 0, None, "clean"),
        (11, 0, None, "inconclusive"),
        (11, 11, None, "clean"),
        (11, 0, "hang", "clean"),
        (11, 0, "race", "inconclusive"),
    ],
)
def test_most_runs_must_not_be_cut_short(timed_out, discounted, ignored, name):
    totals = Totals(runs=10 + timed_out, threaded_runs=10)
    totals.outcomes |= {"finished": 10, "timed_out": timed_out}
    doubts = Doubts(discounted={"timed_out": discounted})
    known = [replace(samples.finding(), kind=ignored)] if ignored else []
    assert judge(totals, doubts, [], [], ignored=known).name == name
