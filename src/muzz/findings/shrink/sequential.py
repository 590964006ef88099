"""Looks for a run that shows a bug with no stale read, so that weak memory is not blamed idly."""

import dataclasses
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from muzz.findings.executor_pool import ExecutorPool, Trial
from muzz.findings.exploring import Explorer


def sequential_run(
    pool: ExecutorPool,
    start: Trial,
    shows: Callable[[Trial], bool],
    functions: Sequence[str],
    work: float,
) -> Trial:
    """A sequentially consistent run with the bug of `start`, or else `start` itself."""
    schedule, data = start.seen.schedule, start.seen.input
    if not schedule or not schedule.reorderings:
        return start
    explorer = Explorer(pool, start.setup, data, pool.work + work)
    for trial in explorer.anywhere(replace(schedule, memory_model="sc"), functions):
        if trial.seen.schedule and shows(trial):
            # It means the same under every model, and a fix must be checked under the user's.
            found = replace(trial.seen.schedule, memory_model=schedule.memory_model)
            seen = dataclasses.replace(trial.seen, schedule=found)
            return dataclasses.replace(trial, setup=start.setup, seen=seen)
    return start
