"""What the search does in its other variants, and with the schedules that reach new code."""

import pytest
from support import build_text, fuzz, kinds

from muzz.build.program import prepare
from muzz.campaign.events import Found
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.executor.target import Target
from muzz.findings.executor_pool import Setup
from muzz.findings.triage import Triage
from muzz.schedule.record import Schedule

UNDER_ASAN = """#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
static void *volatile kept;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const time_t now;
  if (size == 4) assert(kept = aligned_alloc(64, 100));
  if (size == 5) gmtime_r(&now, kept = malloc(sizeof(struct tm) - 1));
  return 0;
}
"""

RARE_SCHEDULE = """#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
static atomic_int stage;
static volatile uint64_t password = 0x5ca1ab1e0ddba11;
static volatile int reached;
static void *advance(void *unused) {
  while (stage < 10) stage++;
  return unused;
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  uint64_t given = 0;
  memcpy(&given, data, size < 8 ? size : 8);
  pthread_t thread;
  pthread_create(&thread, NULL, advance, NULL);
  volatile int seen = stage * 100;
  if (seen + stage == 307 && ++reached && given == password * password) abort();
  return pthread_join(thread, NULL);
}
"""


@pytest.fixture(scope="module")
def under_asan():
    return prepare(build_text(UNDER_ASAN, "-fsanitize=fuzzer"))


def test_a_failure_that_the_sanitizer_causes_is_no_finding(under_asan):
    with Triage(under_asan, Target()) as triage:
        trial = triage.pool.run(Setup("asan"), b"four", Schedule())
        assert [symptom.kind for symptom in trial.symptoms] == ["crash"]
        assert triage.examine(trial.seen, 0, 0) == []


def test_a_long_campaign_finds_an_overflow_in_a_function_that_only_asan_knows(under_asan):
    with Fuzzer(under_asan, Settings(reproducible=True)) as fuzzer:
        fuzzer.start_from(b"five.")
        events = fuzzer.advance(1)
        assert not any(isinstance(event, Found) for event in events)
        fuzzer._runner._sample.earn(10**10)
        (finding,) = [event.finding for event in fuzzer.advance(1) if isinstance(event, Found)]
    assert (finding.kind, finding.origin.variant, finding.place.line) == ("memory", "asan", 9)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_comparison_behind_a_rare_schedule_is_solved(seed, tmp_path):
    program = build_text(RARE_SCHEDULE, "-fsanitize=fuzzer")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "start").write_text("any eight")
    options = ["-i", tmp_path / "in", "--stop-on-finding"]
    report = fuzz(program, tmp_path / "out", *options, runs=100_000, seed=seed)
    assert kinds(report) == ["crash"]
    assert report["checked_runs"]["memory"] == report["runs"]
    assert not any(map(prepare(program).ready, ("asan", "tsan")))
