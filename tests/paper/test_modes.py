"""`--mode`: each branch of Algorithm 3, repetition, and the three instrumentations at work."""

import os
from collections import Counter

import numpy as np
import pytest
from support import build_text, fuzz, kinds, muzz, require, run

from muzz.build.program import prepare
from muzz.campaign.events import Kept
from muzz.campaign.loop.paper import PaperFuzzer
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome
from muzz.schedule.plan import random_plans
from muzz.search.corpus import Corpus, Entry
from muzz.search.paper import (
    FavouredSelection,
    Novelty,
    ThreadAwareSelection,
    describe_intervention,
    repetitions,
    selection_probability,
)

# The input says which of two threads locks first; '?' leaves that to chance, and "!!" crashes.
TURNS = """#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
sem_t started, turn[2];
char input[2];
void *work(void *own) {
  sem_post(&started);
  sem_wait(own);
  pthread_mutex_lock(&lock);
  if (input[0] == '!' && input[1] == '!') abort();
  pthread_mutex_unlock(&lock);
  return 0;
}
int main(void) {
  if (read(0, input, 2) < 1) return 0;
  unsigned char first = input[0];
  if (first == '?') getrandom(&first, 1, 0);
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, &turn[i]), sem_wait(&started);
  for (int i = first; i < first + 2; i++) sem_post(&turn[i % 2]), pthread_join(threads[i % 2], 0);
}
"""
POLICY = """#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
int policy(void) { return sched_getscheduler(0) & ~SCHED_RESET_ON_FORK; }
void *work(void *unused) {
  struct sched_param parameter;
  sched_getparam(0, &parameter);
  printf("%d %d %d", policy(), parameter.sched_priority, getpriority(PRIO_PROCESS, gettid()));
  if (getchar() == 's') while (policy() == SCHED_RR) {}
  return 0;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  return pthread_join(thread, 0);
}
"""


@pytest.mark.parametrize(
    ("seed", "queue_has_novelty", "probability"),
    [
        (Novelty(context=True), True, 1),
        (Novelty(context=True, trace=True), True, 1),
        (Novelty(trace=True), True, 0.95),
        (Novelty(), True, 0.01),
        (Novelty(), False, 0.15),
    ],
)
def test_algorithm_3(seed, queue_has_novelty, probability):
    assert selection_probability(seed, queue_has_novelty) == probability


def corpus_of(size, selection):
    corpus = Corpus(selection(np.random.default_rng(1)))
    for number in range(size):
        corpus.add(Entry(bytes([number])))
    return corpus


def test_new_seeds_go_first_and_count_as_new_only_once():
    corpus = corpus_of(8, ThreadAwareSelection)
    corpus.selection.note(corpus.entries[3], Novelty(context=True))
    corpus.selection.note(corpus.entries[6], Novelty(trace=True))
    assert [corpus.select()[0].index for _ in range(2)] == [3, 6]
    turns = Counter(corpus.select()[0].index for _ in range(4000))
    assert all(400 < turns[index] < 600 for index in range(8))


def test_the_baseline_prefers_the_seeds_that_cover_its_edges():
    corpus = corpus_of(20, FavouredSelection)
    favoured = corpus.add(Entry(b"x", np.array([1], np.uint32)))
    turns = Counter(corpus.select()[0] for _ in range(4000))
    assert 15 < turns.pop(favoured) / np.mean([*turns.values()]) < 25


@pytest.mark.parametrize(
    ("mode", "signatures", "trace_varies", "runs"),
    [
        ("muzz", 1, False, 16),
        ("muzz", 3, True, 32),
        ("mafl", 4, False, 40),
        ("muzz", 9, False, 40),
        ("afl", 9, False, 8),
        ("afl", 1, True, 40),
    ],
)
def test_repetitions(mode, signatures, trace_varies, runs):
    assert repetitions(mode, signatures, trace_varies) == runs


@pytest.mark.parametrize(("data", "runs", "variable"), [(b"0", 16, False), (b"?", 24, True)])
def test_a_kept_seed_is_repeated_by_its_number_of_signatures(data, runs, variable):
    settings = Settings(mode="mafl", detect=frozenset({"deadlock"}))
    with PaperFuzzer(prepare(build_text(TURNS)), settings) as fuzzer:
        fuzzer.offer(data, keep=True)
        events = fuzzer.advance(100)
        while fuzzer._calibrations:
            events += fuzzer.advance(100)
        assert fuzzer.totals.runs == runs
    assert (Kept(data, True, variable=True) in events) >= variable


def observations(text, variant, data, count):
    with Executor(prepare(build_text(text)), variant, Target()) as executor:
        plans = random_plans(np.random.default_rng(0), count)
        return [executor.observe(data, plan=plan) for plan in plans]


def test_the_context_tells_which_thread_locked_first():
    def contexts(variant, data):
        return {int(seen.result["context"]) for seen in observations(TURNS, variant, data, 5)}

    one, other = contexts("muzz", b"0"), contexts("muzz", b"1")
    assert len(one) == len(other) == 1
    assert one != other
    assert contexts("afl", b"0") == {0}


def policies(variant):
    return {tuple(map(int, seen.output.split())) for seen in observations(POLICY, variant, b"", 20)}


def test_forked_functions_get_random_priorities_of_the_kind_announced():
    assert len(policies("afl")) == 1
    seen = policies("muzz")
    assert len(seen) > 5
    real_time = "SCHED_RR, with" in describe_intervention()
    expected = {os.SCHED_RR} if real_time else {os.SCHED_OTHER, os.SCHED_BATCH}
    assert {policy for policy, _, _ in seen} == expected


def test_the_same_holds_for_a_user_without_the_privilege(tmp_path):
    if "SCHED_RR, with" not in describe_intervention():
        pytest.skip("the test above ran without it")
    test = f"{__file__}::test_forked_functions_get_random_priorities_of_the_kind_announced"
    drop = [require("setpriv"), "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []
    run(require("prlimit"), "--rtprio=0", *drop, "pytest", test, "--basetemp", tmp_path)


def test_a_spinning_thread_loses_its_real_time_priority():
    assert observations(POLICY, "muzz", b"s", 1)[0].outcome == Outcome.OK


@pytest.mark.parametrize("mode", ["muzz", "mafl", "afl"])
def test_a_mode_finds_a_crash_captures_it_and_lists_variable_seeds(mode, tmp_path):
    seeds, out = tmp_path / "seeds", tmp_path / "out"
    seeds.mkdir()
    (seeds / "chance").write_bytes(b"?")
    (seeds / "near").write_bytes(b"!a")
    found = fuzz(build_text(TURNS), out, "--mode", mode, "-i", seeds, runs=400)
    if mode != "afl":  # Only the context tells for sure that the order of the locks varies.
        listed = (out / "default/queue/.state/variable_behavior").iterdir()
        assert b"?" in [path.read_bytes() for path in listed]
    assert found["crashes"] == found["threaded_crashes"] > 0
    assert kinds(found) == ["crash"]
    [finding] = found["findings"]
    assert (finding["replay"], finding["threaded"]) == ("exact", True)
    muzz("replay", finding["path"], status=1)
