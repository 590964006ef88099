"""A run that makes progress finishes, and a hang needs a state that repeats or a long time."""

import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import build, build_text, fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.campaign.deadline import OutOfTime, until
from muzz.campaign.loop.runner import Runner
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.findings import executor_pool, store
from muzz.findings.executor_pool import FIBERS
from muzz.findings.triage import Triage
from muzz.runtime.protocol import Outcome, ResultFlag, RunFlag, Strategy, Threading
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Schedule

SOURCE = Path(__file__).with_name("long_runs.c")


def observe(case, schedule=None, threading=Threading.FIBERS, **options):
    target = Target(arguments=(case,), timeout_ms=10_000)
    with Executor(prepare(build(SOURCE)), "fast", target, threading) as executor:
        return executor.observe(b"", schedule, **{"flags": RunFlag.PATIENT} | options)


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ("spins", Outcome.LIVELOCK),
        ("dozes", Outcome.DEADLOCK),
        ("walks_a_ring", Outcome.LIVELOCK),
        ("tries_a_lost_lock", Outcome.LIVELOCK),
    ],
)
def test_a_state_that_repeats_ends_the_run(case, outcome):
    seen = observe(case)
    assert (seen.outcome, bool(seen.result["flags"] & ResultFlag.REPEATS)) == (outcome, True)


@pytest.mark.parametrize(
    "case",
    [
        "counts_beside_a_spinner",
        "counts_in_a_global",
        "counts_on_the_heap",
        "counts_in_a_thread_local",
        "waits_for_the_clock",
        "spins_for_a_sleeper",
        "works_until_an_alarm",
        "works_until_a_sleep_ends",
        "works_under_a_watchdog",
        "leaves_a_busy_thread",
    ],
)
def test_a_run_that_makes_progress_ends(case):
    assert observe(case).outcome == Outcome.OK


def test_work_takes_the_same_time_in_every_replay_but_none_in_format_1():
    first = observe("times_its_work")
    again = observe("times_its_work", first.schedule, Threading.REAL)
    assert (first.outcome, again.output, again.diverged) == (Outcome.OK, first.output, False)
    assert observe("times_its_work", Schedule(format=1)).outcome == Outcome.CRASH


def test_spinning_for_hand_offs_is_progress_even_to_an_impatient_run():
    assert observe("fails_after_hand_offs", flags=0).outcome == Outcome.CRASH


def test_a_client_that_its_own_server_does_not_answer_is_deadlocked():
    assert observe("waits_for_its_own_server").outcome == Outcome.DEADLOCK


def test_a_long_run_has_a_short_schedule_under_any_plan():
    for strategy in (Strategy.POS, Strategy.WALK):
        plan = random_plans(np.random.default_rng(1), 1, strategy, steps=1 << 20)[0]
        seen = observe("fails_after_yields", plan=plan)
        assert seen.outcome == Outcome.CRASH
        assert len(seen.schedule.decisions) < 20_000 < seen.result["steps"] / 10


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("fails_after_yields", "crash"),
        ("loses_a_wake_up", "deadlock"),
        ("walks_a_ring", "hang"),
        ("hoards", "out-of-memory"),
    ],
)
def test_the_finding_is_small_and_replays(tmp_path, case, kind):
    options = ("--stop-on-finding", "-m", 50)
    report = fuzz(build(SOURCE), tmp_path, *options, arguments=[case], runs=500)
    assert (kinds(report), report["unconfirmed"]) == ([kind], 0)
    folder = Path(report["findings"][0]["path"])
    assert (folder / store.DESCRIPTION).stat().st_size < 200_000
    muzz("replay", folder, status=1)


def test_a_server_with_no_client_is_inconclusive(tmp_path):
    assert observe("polls_for_clients", flags=0).outcome == Outcome.SERVING
    report = fuzz(build(SOURCE), tmp_path, arguments=["accepts"], status=3)
    assert (kinds(report), report["unconfirmed"]) == ([], 0)
    assert "only waited for clients" in json.dumps(report["reasons"])


def test_a_state_that_never_repeats_is_a_hang_only_after_the_long_limit(monkeypatch):
    monkeypatch.setattr(executor_pool, "HANG_SECONDS", 1)

    def examine(case):
        target = Target(arguments=(case,), timeout_ms=1)
        with Triage(prepare(build(SOURCE)), target) as triage:
            seen = triage.pool.run(FIBERS, b"", Schedule()).seen
            assert seen.outcome == Outcome.TIMEOUT
            return [each.kind for each in triage.examine(seen, 0, 0)], triage.was_slow

    assert examine("counts_for_ever") == (["hang"], False)
    assert examine("counts_in_a_global") == ([], True)


SLOW = """
#include <pthread.h>
static void *work(void *unused) {
  // It counts the processor's own time, which muzz does not replace when it is spelled in bytes.
  unsigned long start = 0, now;
  do {
    unsigned low, high;
    __asm__ volatile(".byte 0x0f, 0x31" : "=a"(low), "=d"(high));
    now = (unsigned long)high << 32 | low;
    start = start ?: now;
  } while (now - start < 4000000000);
  return unused;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  pthread_join(thread, 0);
}
"""


def test_the_time_limit_follows_the_starting_inputs_unless_it_is_given(tmp_path):
    report = fuzz(build_text(SLOW), tmp_path / "free", runs=2, status=0)
    assert report["outcomes"]["finished"] == 2
    report = fuzz(build_text(SLOW), tmp_path / "held", "-t", 50, runs=1, status=3)
    assert (kinds(report), report["outcomes"]["timed_out"]) == ([], 1)


@pytest.mark.parametrize(("ticks", "is_overdue"), [("10000000", False), ("40000000000", True)])
def test_a_deadline_leaves_a_doubt_only_if_it_ends_a_run_that_was_overdue(ticks, is_overdue):
    program = prepare(build_text(SLOW.replace("4000000000", ticks)))
    with closing(
        Runner(program, Settings(target=Target(timeout_ms=500, adapts_timeout=True)))
    ) as runner:
        runner.executor.runs["plan"][:1000] = random_plans(np.random.default_rng(1), 1000)
        with pytest.raises(OutOfTime), until(time.monotonic() + 1.5):
            runner.batch(1000, patient=True)
        assert bool(runner.waiting()) == is_overdue
