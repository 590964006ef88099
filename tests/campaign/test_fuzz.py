"""`muzz fuzz`: its limits, its exit status, and what it says of bad input."""

import signal

import pytest
from support import build_text, fuzz, kinds, muzz, report

from muzz.build.program import prepare
from muzz.campaign.events import Found
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings

RACE = """
#include <pthread.h>
int counter;
void *bump(void *unused) { counter++; return 0; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, bump, 0);
  counter++;
  return pthread_join(thread, 0);
}
"""


def test_the_same_seed_gives_the_same_campaign(buggy, tmp_path, queue):
    def campaign(name, seed):
        result = fuzz(buggy, tmp_path / name, runs=12_345, seed=seed, status=1)
        assert result["runs"] == 12_345
        return queue(tmp_path / name), [(f["id"], f["first_run"]) for f in result["findings"]]

    first = campaign("first", 7)
    assert campaign("second", 7) == first
    assert campaign("other", 8) != first


def test_shrinking_waits_until_the_search_has_had_its_share():
    def shrunk(events):
        return [each.finding.shrunk for each in events if isinstance(each, Found)]

    with Fuzzer(prepare(build_text(RACE)), Settings(seed=1)) as fuzzer:
        assert set(shrunk(event for _ in range(10) for event in fuzzer.advance(100))) == {False}
        fuzzer.totals.cost += 10**10
        assert shrunk(fuzzer.advance(100)) == [True]


def test_seconds_and_runs_add_up_over_sessions(clean, tmp_path, queue):
    assert fuzz(clean, tmp_path, runs=1, status=3)["runs"] == 1
    first = fuzz(clean, tmp_path, runs=3000, status=0)
    kept = set(queue(tmp_path).values())
    second = fuzz(clean, tmp_path, "-i", "-", "--seconds", 0.3, runs=None, status=0)
    assert first["runs"] == 3001 < second["runs"]
    assert second["seconds"] >= first["seconds"] + 0.3
    contents = list(queue(tmp_path).values())
    assert kept <= set(contents)
    assert second["corpus"] == len(contents) == len(set(contents))
    assert 0 < second["threaded_corpus"] < second["corpus"]


def test_it_stops_on_a_finding_of_the_kinds_asked_for(buggy, tmp_path):
    result = fuzz(buggy, tmp_path, "--stop-on-finding", "--detect", "Deadlock", runs=None, status=1)
    [finding] = result["findings"]
    assert finding["kind"] == "deadlock"
    assert 0 < finding["first_run"] <= result["runs"]
    assert finding["preemptions"] == 1


def test_suppressions_come_from_the_option_or_from_tsan_options(tmp_path):
    program, rules = build_text(RACE), tmp_path / "known races"
    rules.write_bytes(b"\xef\xbb\xbf# Known.\r\n\r\nrace:bump\r\n")
    assert kinds(fuzz(program, tmp_path / "a", runs=300)) == ["race"]
    assert kinds(fuzz(program, tmp_path / "b", "--suppressions", rules, runs=300)) == []
    options = {"TSAN_OPTIONS": f"halt_on_error=1:suppressions='{rules}' verbosity=0"}
    assert kinds(fuzz(program, tmp_path / "c", runs=300, env=options)) == []


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_ends_it_in_good_order(buggy, tmp_path, background, number, jobs):
    campaign = background("muzz", "fuzz", "-o", tmp_path, "-j", jobs, "--", buggy)
    campaign.wait_for(lambda: campaign.output.count("Found ") == 2)
    assert campaign.stop(number) == 1
    assert kinds(report(tmp_path)) == ["crash", "deadlock"]
    assert "muzz report" in campaign.output


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("-V nan", "out of range"),
        ("-E -1", "out of range"),
        ("-j 0", "out of range"),
        ("-t 0", "milliseconds"),
        ("-m lots", "megabytes"),
        ("-e a/b", "end of a file's name"),
        ("--stall -1", "give seconds"),
        ("--detect races", "is no kind"),
        ("--strategy best", "pct"),
        ("-M a -S b", "do not go together"),
        ("-S ../up", "cannot name a fuzzer"),
        ("-i missing", "cannot be read"),
        ("-x missing", "cannot be read"),
        ("-F missing", "is no folder"),
        ("--suppressions missing", "are no file"),
    ],
)
def test_a_bad_option_gets_one_message_and_leaves_nothing(clean, tmp_path, options, complaint):
    done = muzz("fuzz", "-E", 1, *options.split(), "--", clean, status=2, cwd=tmp_path)
    [message] = done.stderr.splitlines()
    assert complaint in message
    assert not list(tmp_path.iterdir())
