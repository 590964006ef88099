"""Runs show every outcome that an axiomatic model allows, and no other."""

import random

import litmus
import numpy as np
import pytest
import rc11

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, RunFlag, Threading
from muzz.schedule.plan import random_plans

BATCH = 1000
MOST_BATCHES = 200
# With more, the rarest takes a random search too long.
MOST_OUTCOMES = 40
GENERATED = {"c11": 100, "x86": 40, "sc": 5}

# Each has the values read and the final values of x and y that make it a well-known test, and the
# models that allow those.
CLASSICS = {
    "Wx Wy | Ry Rx": ((1, 0, 1, 1), "c11"),
    "Wx Wy.rel | Ry.acq Rx": ((1, 0, 1, 1), ""),
    "Wx F.rel Wy | Ry F.acq Rx": ((1, 0, 1, 1), ""),
    "Wx.sc Wy | Ry Rx.sc": ((1, 0, 1, 1), "c11"),
    "Wx.rel Ry.acq | Wy.rel Rx.acq": ((0, 0, 1, 1), "c11 x86"),
    "Wx.sc Ry.sc | Wy.sc Rx.sc": ((0, 0, 1, 1), ""),
    "Wx F.sc Ry | Wy F.sc Rx": ((0, 0, 1, 1), ""),
    "Wx F.sc Ry | Wy.sc Rx.sc": ((0, 0, 1, 1), ""),
    "Wx F.ar Ry | Wy F.ar Rx": ((0, 0, 1, 1), "c11 x86"),
    "Ux Ry | Uy Rx": ((0, 0, 0, 0, 1, 1), "c11"),
    "Rx Wy | Ry Wx": ((1, 1, 1, 1), ""),
    "Wx Wy | Wy Wx": ((1, 2), "c11"),
    "Wx Wy | Ry Ux": ((1, 0, 1, 1), "c11"),
    "Wx Wy | Ry Cx": ((1, 0, 1, 1), "c11"),
    "Wx Wx | Rx Rx": ((2, 1, 2, 0), ""),
    # Updates continue a release sequence, and since C++20 the releasing thread's stores do not.
    "Wx Wy.rel | Uy | Ry.acq Rx": ((1, 2, 0, 1, 2), ""),
    "Wx Wy.rel Wy | Ry.acq Rx": ((2, 0, 1, 2), "c11"),
    # Two readers see independent stores in different orders.
    "Wx.rel | Wy.rel | Rx.acq Ry.acq | Ry.acq Rx.acq": ((1, 0, 1, 0, 1, 1), "c11"),
    "Wx.sc | Wy.sc | Rx.acq Ry.sc | Ry.acq Rx.sc": ((1, 0, 1, 0, 1, 1), "c11"),
    "Wx | Wy | Rx F.sc Ry | Ry F.sc Rx": ((1, 0, 1, 0, 1, 1), ""),
    # The order of seq_cst fences need not be the one in which they ran.
    "Wx F.sc Wy | Ry Wz | Rz F.sc Rx": ((1, 1, 0, 1, 1), "c11"),
    "Wx | Rx F.sc Ry | Wy F.sc Rx": ((1, 0, 0, 1, 1), ""),
}


@pytest.fixture(scope="module")
def interpreter():
    return prepare(str(litmus.interpreter()))


def compare(executor, program, rng):
    """Searches until every allowed outcome has shown, and fails on any other."""
    allowed = sorted(rc11.outcomes(program, executor.target.memory_model))
    if len(allowed) > MOST_OUTCOMES:
        return
    data = litmus.encode(program, allowed)
    executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
    missing = set(range(len(allowed)))
    for _ in range(MOST_BATCHES):
        runs = executor.runs[:BATCH]
        runs["input_size"], runs["plan"] = len(data), random_plans(rng, BATCH)
        runs["flags"] = RunFlag.QUIET | RunFlag.CHECK
        results = executor.results[: executor.run_batch(BATCH)]
        assert (results["outcome"] == Outcome.OK).all()
        for index in np.flatnonzero(results["code"] == litmus.UNLISTED)[:1]:
            shown = executor.observe(data, plan=runs["plan"][index]).output.decode()
            pytest.fail(f"{program} has a forbidden outcome, with its final values first: {shown}")
        if not (missing := missing - set(results["code"].tolist())):
            return
    pytest.fail(f"{program} never has the outcomes {[allowed[each] for each in missing]}")


@pytest.mark.parametrize("text", CLASSICS)
def test_the_models_agree_with_the_literature(text):
    wanted, models = CLASSICS[text]
    allowing = [
        model
        for model in rc11.MODELS
        if wanted in {each[:-2] for each in rc11.outcomes(litmus.parse(text), model)}
    ]
    assert allowing == models.split()


@pytest.mark.parametrize("model", rc11.MODELS)
def test_runs_have_exactly_the_outcomes_of_the_model(interpreter, model):
    maker, rng = random.Random(model), np.random.default_rng(1)
    generated = (litmus.generate(maker) for _ in range(GENERATED[model]))
    with Executor(interpreter, "fast", Target(memory_model=model)) as executor:
        for program in (*map(litmus.parse, CLASSICS), *generated):
            compare(executor, program, rng)


@pytest.mark.parametrize("variant", ["fast", "asan"])
def test_stale_reads_replay_on_real_threads(interpreter, variant):
    program = litmus.parse("Wx Wy Uz | Ry Wx Rz | Rz F.sc Cx Ry")
    data = litmus.encode(program, sorted(rc11.outcomes(program)))
    with (
        Executor(interpreter, "fast", Target()) as fibers,
        Executor(interpreter, variant, Target(), Threading.REAL) as real,
    ):
        plans = random_plans(np.random.default_rng(1), 400)
        runs = [fibers.observe(data, plan=plan, flags=RunFlag.CHECK) for plan in plans]
        weak = [seen for seen in runs if len(seen.reorderings)]
        assert {"stale", "overtaken"} <= {d.kind for seen in weak for d in seen.schedule.decisions}
        for seen in weak[:20]:
            again = real.observe(data, seen.schedule)
            assert (again.code, again.diverged) == (seen.code, False)
