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
# Each gets a sentence, and more than these would bury the first.
_MAX_CRITICAL = 3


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
    symptom = trial.repeating(case.symptom, case.symptom.kind)
    if not symptom:
        return None
    return dataclasses.replace(
        case, trial=trial, symptom=symptom, schedule=trial.seen.schedule or calm
    )


def find_critical(
    pool: ExecutorPool, trial: Trial, case: Case, points: tuple[str, ...]
) -> list[Critical]:
    """The unusual decisions that the bug needs, the latest first, or else one forced switch."""
    schedule = trial.seen.schedule
    assert schedule
    script, points = schedule.decisions, points or schedule.sites
    unusual = [index for index, each in enumerate(script) if each.kind != "forced"]
    order = [*reversed(unusual), *(i for i in range(len(script)) if script[i].kind == "forced")]
    found: list[Critical] = []
    for index in order[: min(_MAX_REMOVALS, 1 + int(_REMOVAL_WORK / max(trial.work, 1)))]:
        if len(found) == _MAX_CRITICAL or (found and script[index].kind == "forced"):
            break
        shorter = replace(schedule, decisions=script[:index] + script[index + 1 :], sites=points)
        without = pool.run(trial.setup, trial.seen.input, shorter)
        if not without.showing(case.identity) and without.seen.outcome <= Outcome.LIVELOCK:
            found.append(Critical(index, without))
    return found
