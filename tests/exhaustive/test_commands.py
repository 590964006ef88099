"""`--exhaustive`, the share that the search gets by default, and the proof of a fix."""

import math
from pathlib import Path

import pytest
from support import PROGRAMS, build, fuzz, muzz, report

CASES = Path(__file__).with_name("cases.c")


def exhaust(case, out, *options, runs=None):
    return fuzz(build(CASES), out, "--exhaustive", *options, arguments=[case], runs=runs, status=0)


def test_the_claim_comes_with_its_count_and_its_conditions(tmp_path):
    result = exhaust("waits_with_timeouts", tmp_path)
    assert (result["verdict"], result["exhaustive"]["complete"]) == ("exhausted", True)
    shown = muzz("report", tmp_path).stdout
    assert f"all {result['executions']:,} executions" in shown
    assert all(words in shown for words in ("model is c11", "spuriously", "third timeout"))


def test_a_search_says_how_far_it_got_and_goes_on_from_there(tmp_path):
    first = exhaust("counts_seven_times", tmp_path, runs=2000)
    assert (first["verdict"], first["executions"]) == ("clean", 1999)
    assert first["exhaustive"]["estimated_executions"] > first["executions"]
    second = exhaust("counts_seven_times", tmp_path, "-j", 2)
    assert (second["verdict"], second["executions"]) == ("exhausted", math.comb(14, 7))
    assert second["runs"] < second["executions"] + 10


def test_a_large_search_completes_the_schedules_with_few_preemptions(tmp_path):
    result = exhaust("counts_often", tmp_path, runs=30_000)
    assert result["exhaustive"]["complete_preemptions"] == 1
    assert "All with up to 1 preemption have been run" in muzz("report", tmp_path).stdout


def test_each_starting_input_is_exhausted(tmp_path):
    (tmp_path / "in").mkdir()
    for count in "23":
        (tmp_path / "in" / count).write_text(count)
    result = exhaust("counts_as_told", tmp_path / "out", "-i", tmp_path / "in")
    assert (result["verdict"], result["executions"], result["corpus"]) == ("exhausted", 6 + 20, 2)


def test_sampling_takes_over_from_a_search_that_can_claim_nothing(tmp_path):
    result = exhaust("cancels", tmp_path, runs=300)
    assert (result["verdict"], result["runs"]) == ("clean", 300)
    assert "cancelled" in result["exhaustive"]["obstacles"][0]


def test_by_default_only_a_small_program_without_input_stops_early(tmp_path):
    def default(case):
        result = fuzz(build(CASES), tmp_path / case, arguments=[case], runs=10_000, status=0)
        return result["verdict"], result["runs"] < 2000, result["executions"]

    assert default("counts_twice") == ("exhausted", True, 2)
    assert default("draws_randomly")[:2] == ("clean", False)
    verdict, stopped, executions = default("counts_often")
    assert (verdict, stopped, executions < 500) == ("clean", False, True)


def test_a_test_is_exhausted_by_default(tmp_path):
    muzz("test", "-o", tmp_path, "-s", 1, "--", build(CASES), "counts_twice")
    result = report(tmp_path)
    [test] = result["tests"]
    assert (result["verdict"], test["verdict"], test["executions"]) == ("exhausted", "exhausted", 2)


def test_a_bug_is_found_and_its_fix_is_proved(tmp_path):
    source = PROGRAMS / "deadlock" / "timeout_keeps_lock.c"
    [finding] = fuzz(build(source), tmp_path, "--exhaustive", runs=None, status=1)["findings"]
    assert finding["replay"] == "exact"
    shown = muzz("replay", finding["path"], "--", build(source, "-DFIXED")).stdout
    assert "The fix is proved for that input" in shown


@pytest.mark.parametrize(
    ("case", "runs"), [("outlasts_a_spin", 3000), ("races_after_a_long_spin", 50_000)]
)
def test_sampling_lets_a_thread_spin_until_it_gives_up(tmp_path, case, runs):
    options = "--strategy", "pct", "--stop-on-finding"
    fuzz(build(CASES), tmp_path, *options, arguments=[case], runs=runs, status=1)


def test_a_spin_stalls_other_threads_no_longer_than_it_may(tmp_path):
    result = exhaust("spins_past_a_deadline", tmp_path, "--stall", 0, runs=30)
    assert "--stall" in result["exhaustive"]["obstacles"][0]
