"""Keeps the schedule that took an input to a new edge, so that its mutants can get there too.

An ordinary plan would not do. It gives another schedule as soon as the input or the scheduling
points change, where explicit decisions still apply.
"""

from typing import Any

import numpy as np

from muzz.executor.executor import Executor
from muzz.executor.observation import Observation, Records
from muzz.runtime.protocol import RunFlag
from muzz.schedule.plan import calm_plan
from muzz.search.corpus import Entry

# Every run that follows a schedule first indexes its decisions, and recording costs Python a
# microsecond for each. A longer run keeps its ordinary plan.
_MOST_STEPS = 10_000
_FLAGS = RunFlag.QUIET | RunFlag.LIST_EDGES | RunFlag.LENIENT


def plan_that_reaches(
    executor: Executor, entry: Entry, edges: Records, *, unless_calm: bool
) -> Any:
    """A plan that follows the schedule under which `entry` took `edges`, or None.

    With `unless_calm` there is none if the input takes them when no thread is ever preempted.
    """

    def reaches(seen: Observation) -> bool:
        return bool(np.isin(edges, seen.edges).all())

    if entry.steps > _MOST_STEPS:
        return None
    if unless_calm and reaches(executor.observe(entry.data, plan=calm_plan(), flags=_FLAGS)):
        return None
    seen = executor.observe(entry.data, plan=entry.plan, flags=_FLAGS)
    return executor.plan_following(seen.schedule) if seen.schedule and reaches(seen) else None
