"""Tells when muzz itself is the likely cause of a failure.

The runtime imitates Linux, and never completely. A failure that no schedule avoids is no
concurrency bug, so the user's own build should show it too. If that passes, the fault is ours.
Whenever there is doubt the failure stays a finding.
"""

import os
import signal
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from muzz.executor.isolation.command import obstacle
from muzz.executor.native import passes_natively
from muzz.executor.observation import Observation
from muzz.findings.detect.failed_tests import repeats_failure
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial
from muzz.runtime.protocol import Op, Outcome, ResultFlag, RunFlag, Strategy, Threading
from muzz.schedule.machine import PROCESSOR_COUNTS, PROCESSORS, decisions_for, random_machines
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Schedule

# Plain runs cannot show the other kinds, so their passing says nothing.
_VISIBLE_KINDS = ("crash", "deadlock", "hang", "failure")
_STRATEGIES = (Strategy.POS, Strategy.PCT, Strategy.WALK, Strategy.SITES)
# Pairs of a number of schedules and the work that they may take. Nearly every true bug is settled
# by the first few schedules or the first native run, so only a suspect pays for the many.
_FIRST_LOOK, _THOROUGH_LOOK = (12, 1000), (1000, 40_000)
# A run that makes few choices has few schedules, so it gets only this many for each choice.
_SCHEDULES_A_CHOICE = 25
_MACHINES = 16
_NATIVE_RUNS = 3
# Sleeps are real in a native run, so it gets this many time limits.
_NATIVE_TIME_LIMITS = 2
# Tests sleep and labour for far longer than inputs do. One gets its build system's limit, or this.
_NATIVE_TEST_SECONDS = 60


def is_unfaithful(pool: ExecutorPool, trial: Trial, symptom: Symptom, schedule: Schedule) -> bool:
    """Whether a confirmed failure shows under every schedule, and never in the user's build."""
    data = trial.seen.input
    if symptom.kind not in _VISIBLE_KINDS or _is_hidden_natively(trial.seen):
        return False
    if schedule.lenient or trial.seen.invalid_use:
        return False  # After a memory error the user's build may do anything, and often hangs.
    calm = msgspec.structs.replace(schedule, decisions=())
    setup = replace(FIBERS, hasty=True).adding(RunFlag.ALL_POINTS if trial.is_cheap else 0)
    if schedule.decisions and not pool.run(setup, data, calm).showing(symptom.identity):
        return False
    rng = np.random.default_rng(0)

    alike: set[int] = set()

    def shows(other: Trial) -> bool:
        """Looking up a stack's symbols costs more than the run, so it is done once for each."""
        signature = int(other.seen.result["signature"])
        if signature not in alike and not other.showing(symptom.identity):
            return False
        alike.update({signature} - {0})
        return True

    def always_shows(count: int, work: int) -> bool:
        choices = int(trial.seen.result["choices"])
        count = min(count, _SCHEDULES_A_CHOICE * (choices + 1))
        plans = random_plans(rng, count, steps=choices)
        plans["strategy"] = np.resize(_STRATEGIES, count)
        end = pool.work + work
        runs = (pool.run(setup, data, calm, plan) for plan in plans if pool.work < end)
        return all(map(shows, runs))

    def shows_on_any_machine() -> bool:
        """The real one has other processors, another time and other random numbers than ours."""
        machines = random_machines(rng, _MACHINES)
        machines[:, PROCESSORS] = np.resize(
            (len(os.sched_getaffinity(0)), *PROCESSOR_COUNTS), _MACHINES
        )
        others = (msgspec.structs.replace(calm, decisions=decisions_for(m)) for m in machines)
        return all(shows(pool.run(setup, data, other)) for other in others)

    def passes() -> bool:
        seconds = _NATIVE_TIME_LIMITS * pool.target.timeout_ms / 1000
        if (test := pool.target.test) and not _is_stuck_at_once(trial.seen):
            seconds = max(seconds, test.seconds or _NATIVE_TEST_SECONDS)
        failures = [each for each in trial.symptoms if each.kind == "failure"]
        is_watched = failures and pool.program.framework
        has_failed = partial(repeats_failure, failures, pool.code) if is_watched else None
        return passes_natively(pool.program, pool.target, data, seconds, has_failed)

    return (
        (trial.seen.outcome == Outcome.TIMEOUT or always_shows(*_FIRST_LOOK))
        and not obstacle()
        and passes()
        and not _is_bad_access(pool, trial.seen)
        and shows_on_any_machine()
        and always_shows(*_THOROUGH_LOOK)
        and all(passes() for _ in range(_NATIVE_RUNS - 1))
    )


def _is_stuck_at_once(seen: Observation) -> bool:
    """Whether it is certain not to end, and had not slept. It is then not worth a long wait."""
    is_stuck = seen.outcome in (Outcome.DEADLOCK, Outcome.LIVELOCK)
    return is_stuck and not seen.result["flags"] & ResultFlag.TIMED


def _is_hidden_natively(seen: Observation) -> bool:
    """Whether a program can have this failure and still exit with 0."""
    # A harness's own main exits without waiting for the threads that the harness left running.
    outlived = any(each.op == Op.DRAIN for each in seen.survivors)
    by_output = bool(seen.test and seen.test.is_judged_by_output)
    return seen.in_child or outlived or by_output or bool(seen.result["flags"] & ResultFlag.HANDLED)


def _is_bad_access(pool: ExecutorPool, seen: Observation) -> bool:
    """Whether it is a fault that needs our allocator but not our imitation of the kernel.

    An uninitialised pointer does that, where libc's fresh memory happens to hold zeros.
    """
    if seen.outcome != Outcome.CRASH or seen.code not in (signal.SIGSEGV, signal.SIGBUS):
        return False
    return bool(pool.run(Setup("fast", Threading.KERNEL), seen.input).symptoms)
