"""No run leaves anything in memory for the next, and no fault of the program stops the executor."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import build, build_text

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, RunFlag
from muzz.schedule.plan import random_plans


@pytest.fixture
def executor():
    program = prepare(build(Path(__file__).with_name("leftovers.c"), "-lm"))
    with Executor(program, "fast", Target(arguments=("argument",))) as executor:
        yield executor


def test_each_run_finds_a_new_process(executor):
    rng = np.random.default_rng(1)
    executor.inputs[:256] = np.arange(256)
    workers, made = set(), 0
    while made < 3000:
        runs = executor.runs[:500]
        runs["input_offset"], runs["input_size"] = rng.integers(256, size=500), 1
        runs["flags"] = rng.choice([0, RunFlag.REUSE, RunFlag.CHECK], 500)
        runs["plan"] = random_plans(rng, 500)
        count = executor.run_batch(500)
        aborts = runs["input_offset"][:count] % 16 == 5
        assert (
            executor.results["code"][:count].tolist()
            == np.where(aborts, signal.SIGABRT, 42).tolist()
        )
        workers.add(int(executor.control["worker"]))
        made += count
    assert len(workers) < 30


PROGRAM, KERNEL, GREEDY = range(3)


@pytest.fixture
def scattered():
    program = prepare(build(Path(__file__).with_name("scattered.c"), "-fsanitize=fuzzer"))
    with Executor(program, "fast", Target(timeout_ms=10_000)) as executor:
        yield executor


def scatter(executor, writers):
    """Makes a run for each writer, and checks that none finds the change of the one before."""
    places = np.random.default_rng(1).integers(1 << 32, size=len(writers) + 1)
    orders = np.stack([places[:-1], places[1:], writers], axis=1).astype(np.uint32)
    executor.inputs[: orders.nbytes] = orders.view(np.uint8).ravel()
    runs = executor.runs[: len(orders)]
    runs["input_offset"], runs["input_size"] = np.arange(len(runs)) * 12, 12
    assert executor.run_batch(len(runs)) == len(runs)
    assert set(executor.results[["outcome", "code"]][: len(runs)].tolist()) == {(Outcome.OK, 0)}


def test_one_changed_byte_is_put_back_wherever_it_is(scattered):
    scatter(scattered, [PROGRAM, PROGRAM, PROGRAM, KERNEL] * 500)


def test_what_a_greedy_run_touched_is_not_kept_for_later_ones(scattered):
    scatter(scattered, [PROGRAM, GREEDY] + [PROGRAM] * 1000)
    server = psutil.Process(scattered.start().pid)
    assert sum(worker.memory_info().rss for worker in server.children()) < 32 << 20


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_process_that_is_killed_costs_at_most_one_run(executor, victim):
    assert executor.observe(b"\1").code == 42
    os.kill(int(executor.control["worker"]) if victim == "worker" else executor.start().pid, 9)
    assert executor.observe(b"\1").outcome in (Outcome.OK, Outcome.LOST)
    assert executor.observe(b"\1").code == 42


def test_the_environment_moves_nothing(monkeypatch):
    """Addresses steer the search, so the same seed would otherwise give another campaign."""
    source = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/mman.h>
    int main(void) {
      void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      printf("%p %p %p\\n", malloc(1), page, __builtin_frame_address(0));
    }
    """
    program, outputs = prepare(build_text(source)), set()
    for name, value in [("LC_ALL", "C"), ("LC_ALL", "C.UTF-8"), ("UNRELATED", "x" * 9000)]:
        monkeypatch.setenv(name, value)
        with Executor(program, "fast", Target()) as executor:
            outputs.add(executor.observe(b"").output)
    assert len(outputs) == 1
