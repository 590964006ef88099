"""`muzz reveal`, after campaigns that were told to report only crashes."""

from pathlib import Path

import pytest
from support import build_text, fuzz, kinds, muzz, report, require

from muzz.campaign.folder.queue import Entry
from muzz.campaign.reveal import replay_order

PRELUDE = """#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
#define NEST(outer, inner) pthread_mutex_lock(&outer); pthread_mutex_lock(&inner); \\
  pthread_mutex_unlock(&inner); pthread_mutex_unlock(&outer)
"""
THREE_BUGS = """int total;
void *forward(void *unused) { NEST(a, b); return 0; }
void *backward(void *unused) { NEST(b, a); return 0; }
void *count(void *unused) { total++; return 0; }
void *idle(void *unused) { return 0; }
int main(void) {
  pthread_t one, two, lost;
  pthread_create(&lost, 0, idle, 0);
  pthread_create(&one, 0, forward, 0); pthread_join(one, 0);
  pthread_create(&two, 0, backward, 0); pthread_join(two, 0);
  pthread_create(&one, 0, count, 0); pthread_create(&two, 0, count, 0);
  pthread_join(one, 0); pthread_join(two, 0);
  usleep(1000);
}
"""
INVERSION_THAT_DEADLOCKS = """void *backward(void *unused) { NEST(b, a); return 0; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, backward, 0);
  NEST(a, b);
  pthread_join(thread, 0);
}
"""
ORDERED_BY_AN_ATOMIC = """int message; atomic_int ready;
void *write_message(void *unused) {
  message = 1;
  atomic_store_explicit(&ready, 1, memory_order_release);
  return 0;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, write_message, 0);
  while (!atomic_load_explicit(&ready, memory_order_acquire)) usleep(100);
  int read = message;
  pthread_join(thread, 0);
  return read != 1;
}
"""


def campaign(text, out):
    assert not kinds(fuzz(build_text(PRELUDE + text), out, "--detect", "crash", runs=50))
    return out


@pytest.mark.parametrize(
    "options", [[], ["--plain", "--pattern", "p2"], ["--detector", "helgrind"]]
)
def test_races_leaks_and_inversions_join_the_report_and_replay(options, tmp_path):
    if "helgrind" in options:
        require("valgrind")
    out = campaign(THREE_BUGS, tmp_path)
    muzz("reveal", out, "-E", 5, *options, status=1)
    found = report(out)
    assert kinds(found) == ["lock-order", "race", "thread-leak"]
    assert {finding["replay"] for finding in found["findings"]} == {"exact"}
    if not options:
        for finding in found["findings"]:
            muzz("replay", finding["path"], status=1)
        again = muzz("reveal", out, "-E", 5, status=1).stdout
        assert "5 replays, of which 5 exposed 3 concurrency bugs. 0 findings added" in again


def test_a_cycle_that_can_deadlock_is_reported_as_that_deadlock(tmp_path):
    out = campaign(INVERSION_THAT_DEADLOCKS, tmp_path)
    muzz("reveal", out, "-E", 10, status=1)
    assert kinds(report(out)) == ["deadlock"]


def test_what_helgrind_mistakes_for_a_race_is_no_finding(tmp_path):
    require("valgrind")
    out = campaign(ORDERED_BY_AN_ATOMIC, tmp_path)
    muzz("reveal", out, "-E", 1, "--detector", "helgrind")
    found = report(out)
    assert found["unconfirmed"]
    assert not found["findings"]


def test_variable_inputs_go_first_and_inputs_without_threads_are_left_out(tmp_path):
    names = {"id:0": False, "id:1,+threads": False, "id:2,+threads": True}
    corpus = [Entry(Path(), name, 0, variable) for name, variable in names.items()]
    assert [entry.name for entry in replay_order(corpus)] == ["id:2,+threads", "id:1,+threads"]


def test_a_folder_that_is_no_campaign_is_refused(tmp_path):
    assert "no campaign" in muzz("reveal", tmp_path, status=2).stderr
