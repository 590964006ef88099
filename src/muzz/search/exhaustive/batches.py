"""Between a task's tree and an executor's batch."""

import numpy as np

from muzz.executor.executor import Executor
from muzz.executor.observation import Records
from muzz.runtime.protocol import RUN, DecisionKind, Outcome, ResultFlag, RunFlag
from muzz.search.cost import BATCH_OVERHEAD
from muzz.search.exhaustive.claim import ALLOWANCES
from muzz.search.exhaustive.layout import EXPLORATION, Escape, Met
from muzz.search.exhaustive.proof import Task
from muzz.search.schedules.sharing import Sharing

# A busy machine can make any run pass the time limit, so it gets further tries.
_MOST_TIMEOUTS = 3
_EVENT_COST = 30
"""In about nanoseconds."""
_RAW_RUN = f"V{RUN.itemsize}"


def match_points(task: Task, sharing: Sharing) -> None:
    """Gives each the other's points. If that adds any to the task, its tree is void."""
    sharing.add_points(task.points)
    if sharing.has_race_without_point():
        task.tree.escape(Escape.RACE)
    if (points := sharing.points()) != task.points:
        task.points, task.is_void = points, True


def fill_batch(task: Task, executor: Executor, most: int, flags: int = 0, inject: int = 0) -> int:
    """Sets up the executor's first runs, and returns how many. `inject` is as in a plan."""
    exploration = _exploration(executor)
    for kind, (allowance, _) in ALLOWANCES.items():
        exploration["most"][kind] = allowance
    count = task.tree.fill(exploration, most)
    executor.inputs[: len(task.data)] = np.frombuffer(task.data, np.uint8)
    run, setting = np.zeros(1, RUN), task.setting
    run["input_size"] = len(task.data)
    run["flags"] = flags | RunFlag.EXPLORE | RunFlag.CHECK
    run["flags"] |= int(RunFlag.REUSE if setting.reuses_memory else RunFlag.FAKE_STACK)
    plan = run["plan"]
    plan["unlocks"], plan["inject"] = True, inject
    plan["odds"][0, DecisionKind.STALE] = task.keeps_history
    plan["machine"][0, :2] = setting.processors, setting.clock
    executor.runs[:count].view(_RAW_RUN)[:] = run.view(_RAW_RUN)
    executor.runs["plan"]["focus"][:count] = np.arange(count)
    return count


def finish_batch(task: Task, executor: Executor, count: int, results: Records) -> int:
    """Takes the runs that were made of `count`. Returns what their analysis has cost."""
    exploration = _exploration(executor)
    overhead = BATCH_OVERHEAD // 2 + _EVENT_COST * int(exploration["event_count"])
    task.runs += len(results)
    task.cost += int(results["cost"].sum()) + overhead
    if results["outcome"][-1] == Outcome.TIMEOUT and task.timeouts < _MOST_TIMEOUTS:
        task.timeouts += 1
        results = results[:-1]
    traces, outcomes, flags = (
        exploration["traces"][: len(results)],
        results["outcome"],
        results["flags"],
    )
    if (wanted := traces["wanted_point"]).any():
        task.points = tuple(sorted({*task.points, *wanted[wanted != 0].tolist()}))
        task.is_void = True
    is_unfinished = (outcomes >= Outcome.TIMEOUT) | (flags & ResultFlag.RACE_CHECKED == 0)
    traces["escapes"][is_unfinished] |= int(Escape.UNFINISHED)
    has_failed = (outcomes >= Outcome.CRASH) | (flags & ResultFlag.FAILED_TEST != 0)
    traces["escapes"][has_failed] |= int(Escape.FAILED)
    traces["met"] |= executor.seen["asked"]
    is_plain = (outcomes == Outcome.OK) & (
        flags & (ResultFlag.INJECTED | ResultFlag.FAILED_TEST) == 0
    )
    statuses = np.where(results["code"], np.uint32(Met.ERROR), np.uint32(Met.SUCCESS))
    traces["met"] |= statuses * is_plain
    task.orders = max(task.orders, task.tree.analyse(exploration, count, len(results)))
    return overhead


def _exploration(executor: Executor) -> Records:
    exploration: Records = executor.exploration.view(np.uint8)[: EXPLORATION.itemsize].view(
        EXPLORATION
    )[0]
    return exploration
