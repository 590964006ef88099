"""Settles whether a run that was cut short would ever have ended.

The search ends a run when it passes a limit, or when its threads seem only to spin or poll. That is
no evidence of a bug. So the run is made once more, patiently: it then ends by itself, runs out of
memory, is proved endless by a state that repeats, or is still going after `HANG_SECONDS`.
"""

from dataclasses import replace

import msgspec

from muzz.executor.observation import Observation, was_cut_short
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial
from muzz.findings.kinds import KINDS
from muzz.runtime.protocol import Outcome, ResultFlag, RunFlag
from muzz.schedule.record import Schedule

# A plain access takes about this many times as long when it is a scheduling point.
_POINT_SLOWDOWN = 100


def needs_patience(seen: Observation, symptom: Symptom) -> bool:
    """Whether the symptom may be only that the run was not allowed to go on."""
    return symptom.kind == "out-of-memory" or (is_stuck(symptom) and was_cut_short(seen.result))


def is_stuck(symptom: Symptom) -> bool:
    """Whether it is a deadlock or a hang."""
    return KINDS[symptom.kind].ending == "stuck"


def outlast(pool: ExecutorPool, data: bytes, schedule: Schedule) -> Trial:
    """The patient run. If that times out, the program has no way to end that we could find."""
    # Fibers are the fastest, and a fair schedule follows where the given one ends.
    patient = pool.patient(FIBERS)
    last = pool.run(patient, data, schedule)
    if last.seen.outcome != Outcome.TIMEOUT:
        return last
    # The virtual clock is slower than a real one, so threads that work until a sleep or a timer is
    # over may not have got there.
    if last.seen.result["flags"] & ResultFlag.TIMED:
        trial = pool.run(FIBERS.adding(RunFlag.HURRIED), data, schedule)
        if trial.seen.outcome == Outcome.OK and not trial.symptoms:
            return trial
    # Our own scheduling points may be what made the run so long.
    if schedule.sites and not last.seen.result["flags"] & ResultFlag.SPUN:
        trial = pool.run(patient, data, msgspec.structs.replace(schedule, sites=()))
        slow_enough = trial.seconds * _POINT_SLOWDOWN * 1000 > (patient.timeout_ms or 0)
        if trial.seen.outcome != Outcome.TIMEOUT and slow_enough:
            return trial
    return last


def shortest_showing(pool: ExecutorPool, seen: Observation, symptom: Symptom, last: Trial) -> Trial:
    """Of the runs that show a confirmed deadlock or hang, the one to describe it by.

    That is one which ends soon, and at the same step every time, if there is such a run.
    """
    hasty = Setup("fast", hasty=True)
    if seen.outcome != Outcome.TIMEOUT:
        brief = pool.run(hasty, seen.input, seen.schedule or Schedule())
        if brief.seen.schedule and brief.showing(symptom.identity):
            return brief
    elif last.seen.outcome != Outcome.TIMEOUT:
        seen = last.seen
    return Trial(replace(FIBERS, hasty=True), seen, pool.code)
