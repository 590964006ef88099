"""Makes the runs of the exhaustive search, a batch at a time."""

import numpy as np

from muzz.campaign.loop.differences import Differences
from muzz.campaign.loop.runner import Runner
from muzz.campaign.settings import Settings
from muzz.executor.observation import Records
from muzz.runtime.protocol import RESULT, Judging, RunFlag
from muzz.schedule.plan import inject_mask
from muzz.search.exhaustive.batches import fill_batch, finish_batch, match_points
from muzz.search.exhaustive.layout import Escape
from muzz.search.exhaustive.proof import Task


def run_task(task: Task, runner: Runner, settings: Settings, differences: Differences) -> Records:
    """Makes one batch of a task, and returns its results."""
    executor, sharing = runner.executor, runner.sharing
    match_points(task, sharing)
    if not runner.scheduled or runner.leaves_scheduler:
        task.tree.escape(Escape.UNFINISHED)
    if "nondeterminism" in settings.detect or executor.setup["judging"] == Judging.OUTPUT:
        task.tree.escape(Escape.OUTPUT)
    if not task.has_work:
        return np.zeros(0, RESULT)
    flags = RunFlag.LEAKS * ("leak" in settings.detect)
    count = fill_batch(task, executor, runner.runs_left, flags, inject_mask(settings.inject))
    results = runner.batch(count)
    match_points(task, sharing)
    if runner.totals.unwitnessed_races:
        task.tree.escape(Escape.SUSPECT)
    runner.totals.cost += finish_batch(task, executor, count, results)
    for index, kind in differences.suspects(task.data, executor.runs[: len(results)], results):
        runner.followup.compare(executor, task.data, executor.runs[index], kind)
    return results
