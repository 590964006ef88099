"""The scheduler's properties, on generated programs and against a model of their semantics."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from repeating import story
from support import build

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, RunFlag, Strategy, Threading
from muzz.schedule.plan import random_plans

LOCK, UNLOCK, POST, WAIT, ADD, YIELD, SLEEP = range(7)
THREADS = range(3)
STRATEGIES = [Strategy.POS, Strategy.PCT, Strategy.SITES, Strategy.WALK]


@pytest.fixture(scope="module")
def program():
    return prepare(build(Path(__file__).with_name("interpreter.c"), "-fsanitize=fuzzer"))


@pytest.fixture(scope="module")
def fibers(program):
    with Executor(program, "fast", Target()) as executor:
        yield executor


@pytest.fixture(scope="module")
def threads(program):
    with Executor(program, "fast", Target(), Threading.REAL) as executor:
        yield executor


@st.composite
def programs(draw):
    """Rows of (thread, operation, object), in which a thread unlocks only what it holds."""
    operations = st.sampled_from([LOCK, LOCK, POST, WAIT, ADD, YIELD, SLEEP])
    rows = draw(
        st.lists(st.tuples(st.sampled_from(THREADS), operations, st.integers(0, 1)), max_size=16)
    )
    held, code = set(), []
    for thread, operation, thing in rows:
        unlocks = operation == LOCK and (thread, thing) in held
        code.append((thread, UNLOCK if unlocks else operation, thing))
        held ^= {(thread, thing)} if operation == LOCK else set()
    return code + [(thread, UNLOCK, thing) for thread, thing in sorted(held)]


@st.composite
def plans(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 32)))
    plan = random_plans(rng, 1, draw(st.sampled_from(STRATEGIES)), steps=20)[0]
    plan["unlocks"] = draw(st.booleans())
    for rule in plan["rules"][: draw(st.integers(0, 2))]:
        rule["held"], rule["until"], rule["skip"], rule["count"] = rng.integers(0, [30, 30, 3, 3])
        rule["flags"] = rng.integers(4)
    return plan


def encode(code):
    return bytes(
        byte for thread, operation, thing in code for byte in (thread, operation * 2 + thing)
    )


def effects(seen):
    return [int(line) for line in seen.output.split()]


@given(programs(), plans())
def test_every_run_is_one_that_the_model_allows_and_deadlocks_are_real(fibers, code, plan):
    seen = fibers.observe(encode(code), plan=plan)
    left = {thread: [i for i, row in enumerate(code) if row[0] == thread] for thread in THREADS}
    available = {(LOCK, 0): 1, (LOCK, 1): 1, (WAIT, 0): 0, (WAIT, 1): 0}
    for index in effects(seen):
        thread, operation, thing = code[index]
        assert left[thread].pop(0) == index
        if operation in (LOCK, WAIT):
            assert available[operation, thing] > 0
            available[operation, thing] -= 1
        elif operation in (UNLOCK, POST):
            available[LOCK if operation == UNLOCK else WAIT, thing] += 1
    waiting = [code[indices[0]][1:] for indices in left.values() if indices]
    assert all(available.get(wanted) == 0 for wanted in waiting)
    assert seen.outcome == (Outcome.DEADLOCK if waiting else Outcome.OK)


@settings(max_examples=40)
@given(programs(), plans())
def test_a_schedule_replays_on_fibers_and_on_real_threads(fibers, threads, code, plan):
    first = fibers.observe(encode(code), plan=plan, flags=RunFlag.TRACE)
    for executor in (fibers, threads):
        again = executor.observe(encode(code), first.schedule, flags=RunFlag.TRACE)
        assert (story(again), again.output, again.diverged) == (story(first), first.output, False)


@given(programs(), plans())
def test_recording_and_checking_do_not_change_a_run(fibers, code, plan):
    data = np.frombuffer(encode(code), np.uint8)
    fibers.inputs[: len(data)] = data
    fibers.runs[0] = fibers.runs[1] = (0, len(data), RunFlag.QUIET, 0, 0, 0, plan)
    fibers.runs["flags"][1] = RunFlag.QUIET | RunFlag.CHECK
    assert fibers.run_batch(2) == 2
    recorded = fibers.observe(data.tobytes(), plan=plan, flags=RunFlag.TRACE).result
    assert fibers.results["order"][:2].tolist() == [recorded["order"]] * 2


@given(programs(), plans(), st.randoms(use_true_random=False))
def test_any_part_of_a_schedule_is_a_schedule(fibers, code, plan, random):
    whole = fibers.observe(encode(code), plan=plan).schedule
    part = replace(whole, decisions=tuple(d for d in whole.decisions if random.random() < 0.5))
    seen = fibers.observe(encode(code), part)
    assert seen.diverged == (seen.schedule.decisions != part.decisions)
    again = fibers.observe(encode(code), seen.schedule)
    assert (again.output, again.diverged) == (seen.output, False)


@pytest.mark.parametrize("strategy", [Strategy.POS, Strategy.PCT, Strategy.WALK], ids=str)
def test_a_strategy_reaches_every_order(fibers, strategy):
    # The rarest of these 12 orders has odds of about 1 in 100, so 2,000 runs miss it 1 in 10^8.
    code = [(0, ADD, 0), (0, ADD, 0), (1, ADD, 0), (2, ADD, 0)]
    every_order = {order for order in permutations(range(4)) if order.index(0) < order.index(1)}
    seen = set()
    for plan in random_plans(np.random.default_rng(1), 2000, strategy, steps=10):
        seen.add(tuple(effects(fibers.observe(encode(code), plan=plan))))
        if seen == every_order:
            break
    assert seen == every_order
