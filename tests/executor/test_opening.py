"""The runs of one input share what it does before its first thread, and none can tell."""

from pathlib import Path

import numpy as np
import psutil
import pytest
from support import build, build_text

from muzz.build.program import prepare
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import DecisionKind, Level, ResultFlag, RunFlag, Strategy
from muzz.schedule.machine import random_machines
from muzz.schedule.plan import random_plans

SOURCE = Path(__file__).with_name("opening.c")
GROUP = 30
ALIKE = ["outcome", "code", "threads", "steps", "choices", "order", "path", "signature"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "settings").write_text("one of the user's files")
    return tmp_path


def open_executor(folder, delivery):
    flags = ("-DHARNESS", "-fsanitize=fuzzer") if delivery == "harness" else ()
    target = Target(arguments=("@@",) * (delivery == "file"), directory=str(folder))
    return Executor(prepare(build(SOURCE, *flags)), "fast", target)


def run_all(executor, way, count, offsets):
    """Makes the same runs each time, of which groups have the same input, flags and machine."""
    rng, groups = np.random.default_rng(1), np.arange(count) // GROUP
    executor.set_levels(slice(None), Level.POINT if way == "-" else Level.OFF)
    executor.inputs[:64] = np.frombuffer(2 * (way * 17 + "0123456789abcde").encode(), np.uint8)
    runs = np.zeros(count, executor.runs.dtype)
    runs["input_offset"], runs["input_size"] = 16 - groups % 2 + offsets, 16
    runs["flags"] = np.where(groups % 3, RunFlag.FAKE_STACK, RunFlag.REUSE) | RunFlag.CHECK
    plans = runs["plan"]
    plans[:] = random_plans(rng, count)
    plans["strategy"] = rng.choice([Strategy.POS, Strategy.PCT, Strategy.WALK], count)
    plans["machine"] = random_machines(rng, count)[np.arange(count) // (GROUP // 2)]
    for kind in (DecisionKind.EXCHANGE, DecisionKind.STALE):
        plans["odds"][:, kind], plans["most"][:, kind] = 128, 1
    results = executor.results[:0].copy()
    while left := count - len(results):
        executor.runs[:left] = runs[-left:]
        results = np.concatenate([results, executor.results[: executor.run_batch(left)]])
    return results


@pytest.mark.parametrize(
    ("delivery", "ways"), [("file", "-rwmascxf"), ("stdin", "-r"), ("harness", "-wcphk")]
)
def test_runs_end_as_they_do_from_the_beginning(folder, delivery, ways):
    count = 4 * GROUP
    with open_executor(folder, delivery) as executor:
        for way in ways:
            shared = run_all(executor, way, count, 0)
            whole = run_all(executor, way, count, np.arange(count) % 2 * 32)
            assert shared[ALIKE].tolist() == whole[ALIKE].tolist(), way
            assert len(set(whole["code"])) > count / 5, way
            resumed = shared["flags"] & ResultFlag.RESUMED != 0
            assert not (whole["flags"] & ResultFlag.RESUMED).any()
            assert resumed.mean() == 0 if way in "fk" else resumed.mean() > 0.6, way
            assert (shared["cost"] + shared["opening"] * resumed == whole["cost"]).all(), way


def test_a_large_opening_leaves_no_trace_and_no_process(folder):
    with open_executor(folder, "harness") as executor:
        shared = run_all(executor, "l", GROUP, 0)
        whole = run_all(executor, "l", GROUP, np.arange(GROUP) % 2 * 32)
        assert shared[ALIKE].tolist() == whole[ALIKE].tolist()
        assert np.median(shared["cost"]) * 20 < np.median(whole["cost"])
        assert len(psutil.Process(executor.start().pid).children()) <= 1


def test_a_search_makes_a_long_opening_seldom_and_still_varies_the_machine():
    source = """
    #include <pthread.h>
    #include <stdatomic.h>
    #include <unistd.h>
    atomic_int turn;
    void *work(void *unused) { return turn++, turn++, unused; }
    int main(void) {
      volatile long processors = sysconf(_SC_NPROCESSORS_ONLN);
      for (volatile int i = 0; i < 300000; i++) continue;
      pthread_t thread;
      pthread_create(&thread, NULL, work, NULL);
      int first = turn++;
      pthread_join(thread, NULL);
      if (first == 1 && processors != 4) __builtin_trap();
    }
    """
    # Looking for leaks keeps the search from skipping all this as a prologue.
    settings = Settings(target=Target(), seed=1, reproducible=True, detect=frozenset({"leak"}))
    with Fuzzer(prepare(build_text(source)), settings) as fuzzer:
        fuzzer.advance(1)
        whole = fuzzer.totals.cost
        while fuzzer.totals.runs < 20_000:
            fuzzer.advance(20_000)
        assert fuzzer.totals.crashes
        assert fuzzer.totals.cost * 10 < fuzzer.totals.runs * whole
