"""Checks that a run is a pure function of program, input and schedule."""

from contextlib import ExitStack

import numpy as np

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Level, RunFlag, Strategy, Threading
from muzz.schedule.plan import random_plans


def story(seen):
    return seen.outcome, seen.code, seen.steps[["thread", "site", "op"]].tolist()


def set_points(executor, at_accesses):
    """Makes all plain accesses scheduling points, or none.

    That leaves out the ranges that libc accesses, which only the fast variant sees.
    """
    executor.set_levels(
        executor.program.sites.of_kind("read", "write", "free"),
        Level.POINT if at_accesses else Level.OFF,
    )


def assert_repeats(path, arguments=(), data=b"", samples=6, variants=("fast", "asan", "tsan")):
    """Random runs on fibers replay step for step there, and on real threads in each variant."""
    program, target = prepare(path), Target(arguments=tuple(arguments), timeout_ms=10_000)
    plans = random_plans(np.random.default_rng(1), samples)
    plans["strategy"][1::2] = Strategy.PCT
    with ExitStack() as stack:
        fibers = stack.enter_context(Executor(program, "fast", target))
        others = [
            stack.enter_context(Executor(program, variant, target, Threading.REAL))
            for variant in variants
        ]
        for index, plan in enumerate(plans):
            set_points(fibers, index % 3 == 2)
            first = fibers.observe(data, plan=plan, flags=RunFlag.TRACE)
            assert first.result["threads"] > 0
            for executor in (fibers, *others):
                again = executor.observe(data, first.schedule, flags=RunFlag.TRACE)
                assert story(again) == story(first), (executor.variant, executor.threading)
                assert not again.diverged
