"""Finds out, by running, which decisions of its schedule a failure cannot do without."""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from muzz.findings.confirm.rerun import Case
from muzz.findings.executor_pool import ExecutorPool, Trial
from muzz.runtime.protocol import Outcome

# Each decision that is tested for being critical costs a run. These limit the number of such
# runs, and their total work, which is counted as in `ExecutorPool.work`.
_MAX_REMOVALS = 12
_REMOVAL_WORK = 2000


class Critical(NamedTuple):
    """A decision without which the bug does not show."""

    decision: int
    """Its index in the schedule."""
    without: Trial
    """The run that makes every decision but this one."""


def calm_case(pool: ExecutorPool, case: Case) -> Case | None:
    """The case with no decisions at all, if the bug shows even then."""
    if case.schedule is None:
        return None
    if not case.schedule.decisions:
        return case
    calm = replace(case.schedule, decisions=())
    trial = pool.run(case.trial.setup, case.trial.seen.input, calm)
    symptom = trial.showing(case.symptom.identity, case.symptom.kind)
    if not symptom:
        return None
    return dataclasses.replace(
        case, trial=trial, symptom=symptom, schedule=trial.seen.schedule or calm
    )


def find_critical(
    pool: ExecutorPool, trial: Trial, case: Case, points: tuple[str, ...]
) -> Critical | None:
    """Tries the latest unusual decisions first, as those lie closest to the failure."""
    schedule = trial.seen.schedule
    assert schedule
    script, points = schedule.decisions, points or schedule.sites
    order = sorted(range(len(script)), key=lambda i: (script[i].kind == "forced", -i))
    if script and script[order[0]].kind == "forced":
        order.reverse()
    for index in order[: min(_MAX_REMOVALS, 1 + int(_REMOVAL_WORK / max(trial.work, 1)))]:
        shorter = replace(schedule, decisions=script[:index] + script[index + 1 :], sites=points)
        without = pool.run(trial.setup, trial.seen.input, shorter)
        if not without.showing(case.identity) and without.seen.outcome <= Outcome.LIVELOCK:
            return Critical(index, without)
    return None
