"""No run leaves anything in memory for the next, and no fault of the program stops the executor."""

import os
import signal
from pathlib import Path

import numpy as np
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
