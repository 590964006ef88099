"""On generated programs, the search shows the very outcomes that trying everything does."""

import math
import pickle
import random

import litmus
import msgspec
import numpy as np
import pytest
import rc11
from support import build

from exhaustive import scripts
from exhaustive.exhausting import exhaust, outcomes_of, run_batch
from exhaustive.scripts import Step
from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import RunFlag
from muzz.search.exhaustive.layout import Escape
from muzz.search.exhaustive.proof import Progress, Proof
from muzz.search.schedules.portfolio import Portfolio

PROGRAMS_A_FAMILY = 40
# The interpreter's exit status is its outcome, and a deadlock is one outcome among others.
EXPECTED = Escape.STATUS | Escape.FAILED


@pytest.fixture(scope="module")
def executor():
    with Executor(prepare(str(build(scripts.SOURCE))), "fast", Target(timeout_ms=10_000)) as made:
        made.control["patience"] = 16
        yield made


def generated(family, count=PROGRAMS_A_FAMILY):
    return (scripts.generate(random.Random(seed), family) for seed in range(count))


@pytest.mark.parametrize("family", scripts.FAMILIES)
def test_the_outcomes_are_those_of_a_model(executor, family):
    compared = 0
    for program in generated(family):
        outcomes, proof = exhaust(executor, scripts.encode(program), 5000)
        assert not proof.escapes & ~EXPECTED, program
        if outcomes is not None:
            assert outcomes == scripts.outcomes(program), program
            compared += len(outcomes) > 1
    assert compared > PROGRAMS_A_FAMILY / 5


@pytest.mark.parametrize(("model", "count"), [("c11", 60), ("x86", 20), ("sc", 10)])
def test_the_outcomes_are_those_of_the_memory_model(model, count):
    target, rng = Target(memory_model=model, timeout_ms=10_000), random.Random(17)
    with Executor(prepare(str(litmus.interpreter())), "fast", target) as executor:
        for program in (litmus.generate(rng) for _ in range(count)):
            allowed = sorted(rc11.outcomes(program, model))
            if len(allowed) < litmus.UNLISTED:
                outcomes, _ = exhaust(executor, litmus.encode(program, allowed))
                assert outcomes == set(range(len(allowed))), program


LOCKED = [Step("lock"), Step("unlock")]


@pytest.mark.parametrize(
    ("program", "count"),
    [
        ([[Step("store", 0, 1)], *[[Step("load")]] * 3], 2**3),
        ([LOCKED] * 4, math.factorial(4)),
        ([LOCKED * 2] * 3, math.factorial(6) // 2**3),
        ([[Step("add")] * 8] * 2, math.comb(16, 8)),
        ([[Step("add", place)] * 8 for place in range(2)], 1),
    ],
)
def test_each_execution_is_run_once(executor, program, count):
    _, proof = exhaust(executor, scripts.encode(program))
    assert (proof.executions, proof.runs) == (count, count)


def test_what_is_left_to_run_does_not_grow_with_the_executions(executor):
    proof, most = Proof(Progress(data=scripts.encode([[Step("add")] * 15] * 2))), []
    for _ in range(2):
        sizes = []
        for _ in range(400):
            task = proof.task(bounded=False)
            run_batch(executor, task, 64)
            sizes.append(len(task.tree))
        most.append(max(sizes))
    assert most[1] < 1.5 * most[0] < 2000
    assert len(msgspec.msgpack.encode(proof.stored())) < 200_000


@pytest.mark.parametrize("family", ["atomics", "locks", "conditions"])
def test_workers_that_come_and_go_cover_the_same(executor, family):
    rng = random.Random(1)
    for program in generated(family, 12):
        data = scripts.encode(program)
        expected, alone = exhaust(executor, data, 500)
        if expected is None:
            continue
        proof, outcomes, lent = Proof(Progress(data=data)), set(), {}
        while proof.is_open:
            worker, fate = rng.randint(1, 3), rng.random()
            if worker not in lent:
                if part := proof.lend(proof.task(bounded=False), worker, rng.randint(1, 3)):
                    lent[worker] = pickle.loads(pickle.dumps(part))
            elif fate < 0.05:  # The session is killed, and resumed.
                stored = msgspec.msgpack.encode(proof.stored())
                proof, lent = Proof(msgspec.msgpack.decode(stored, type=Progress)), {}
            elif fate < 0.15:
                del lent[worker]
                proof.take_back(worker, None)
            else:
                part = lent.pop(worker)
                for _ in range(rng.randint(1, 6)):
                    outcomes |= run_batch(executor, part) if part.has_work else set()
                proof.take_back(worker, pickle.loads(pickle.dumps(part)))
        assert outcomes == expected, program
        assert family != "atomics" or proof.executions == alone.executions


def test_a_bound_on_preemptions_is_complete(executor):
    """The second thread sees 1 only after one preemption, and 1 and then 2 only after three."""
    writer = [Step("store", 0, value) for value in (1, 2, 3)]
    program = [writer, [Step("load")] * 2]
    proof, counts, outcomes = Proof(Progress(data=scripts.encode(program))), [], set()
    while proof.preemptions < 3:
        task = proof.task(bounded=True)
        outcomes |= run_batch(executor, task)
        proof.review(task)
        counts += [len(outcomes)] * (proof.preemptions + 1 - len(counts))
    assert counts == [2, 5, 9, 10]
    assert outcomes == scripts.outcomes(program)


@pytest.mark.parametrize("family", scripts.FAMILIES)
def test_sampling_has_no_blind_spot(executor, family):
    portfolio = Portfolio(np.random.default_rng(1), None)
    for program in generated(family, 15):
        data = scripts.encode(program)
        missing = scripts.outcomes(program)
        if len(missing) > 30:  # The rarest of more takes a random search too long.
            continue
        executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
        for _ in range(200):
            runs = executor.runs[:500]
            runs["input_size"], runs["flags"] = len(data), RunFlag.QUIET
            runs["plan"] = portfolio.plain(len(runs), 16)
            missing -= outcomes_of(executor.results[: executor.run_batch(len(runs))])
            if not missing:
                break
        assert not missing, program
