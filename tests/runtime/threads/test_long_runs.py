"""Stress tests: their rare steps are searched, and their schedules replay and shrink."""

from pathlib import Path

import numpy as np
import pytest
from support import build, fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.findings.store import load
from muzz.runtime.protocol import Outcome, RunFlag, Strategy
from muzz.schedule.plan import random_plans

SOURCE = Path(__file__).with_name("programs") / "stress.c"


@pytest.mark.parametrize(
    ("bug", "kind"), [("split", "crash"), ("slip", "race"), ("stale", "crash")]
)
def test_a_bug_at_a_rare_step_is_found_with_a_short_schedule(tmp_path, bug, kind):
    report = fuzz(build(SOURCE), tmp_path, "--stop-on-finding", arguments=[bug], runs=40)
    assert kinds(report) == [kind]
    path = report["findings"][0]["path"]
    assert load(Path(path)).schedule.preemptions <= 2
    muzz("replay", path, status=1)


def test_a_release_covers_all_the_stores_of_a_loop(tmp_path):
    assert fuzz(build(SOURCE), tmp_path, arguments=["released"], runs=40)["verdict"] == "clean"


def test_a_plan_its_record_and_its_schedule_take_the_same_steps():
    """Each has a quick way of its own through the steps that decide nothing."""
    plans = random_plans(np.random.default_rng(1), 8, steps=2000)
    plans["strategy"][1::2] = Strategy.PCT
    with Executor(prepare(build(SOURCE)), "fast", Target(arguments=("mixed",))) as executor:
        runs = executor.runs[: len(plans)]
        runs["plan"], runs["flags"] = plans, RunFlag.CHECK
        assert executor.run_batch(len(runs)) == len(runs)
        orders = executor.results["order"][: len(runs)].tolist()
        assert len(set(orders)) == len(orders)
        for plan, order in zip(plans, orders, strict=True):
            seen = executor.observe(b"", plan=plan, flags=RunFlag.CHECK)
            assert (seen.outcome, seen.suspects) == (Outcome.OK, ())
            assert len(seen.schedule.decisions) < 3000
            assert executor.observe(b"", plan=plan, flags=RunFlag.TRACE).result["order"] == order
            for again in (
                executor.observe(b"", seen.schedule, flags=f) for f in (0, RunFlag.TRACE)
            ):
                assert (seen.result["order"], again.result["order"]) == (order, order)
                assert not again.diverged
