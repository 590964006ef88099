"""Minimizes a corpus: picks a few inputs that keep its coverage, that of threads included."""

from collections.abc import Callable, Collection, Hashable, Iterator

import numpy as np

from muzz.build.program import Program
from muzz.executor.executor import Executor
from muzz.executor.observation import Records
from muzz.executor.target import Target
from muzz.runtime.protocol import PLAN, Level, News, Outcome, PairKind, RunFlag
from muzz.schedule.plan import random_plans

SCHEDULES = 24
"""Random schedules for each input. More would find rarer pairs, and slow every input alike."""
_COVERAGE = News.EDGE | News.COUNT
_MEETINGS = (PairKind.SHARED, PairKind.RACE)

Tell = Callable[[str, int, int | None], None]


def minimize(
    program: Program, target: Target, inputs: Collection[bytes], tell: Tell
) -> list[bytes]:
    """The inputs to keep.

    Every input gets the same schedules, so that none is kept only because it had luckier ones.
    """
    plans = np.concatenate([np.zeros(1, PLAN), random_plans(np.random.default_rng(0), SCHEDULES)])
    ordered = sorted(inputs, key=lambda data: (len(data), data))
    threaded: list[bytes] = []
    plain: list[bytes] = []
    points: set[int] = set()
    with Executor(program, "fast", target) as executor:
        for data in _with_progress(ordered, "Finding where threads meet", tell):
            [(results, pairs)] = _run(executor, data, plans[:1])
            (threaded if results["threads"][0] else plain).append(data)
            meetings = pairs[np.isin(pairs["kind"], _MEETINGS)]
            points.update(meetings["first"].tolist(), meetings["second"].tolist())

    def select(candidates: list[bytes], title: str) -> set[bytes]:
        seen: set[Hashable] = set()
        with Executor(program, "fast", target) as executor:
            executor.set_levels(np.array(sorted(points), np.uint32), Level.POINT)
            return {
                data
                for data in _with_progress(candidates, title, tell)
                if _adds(executor, data, plans, seen)
            }

    # Inputs that start threads go first, so that an edge which some input takes with threads is
    # still taken with threads in the result.
    short = select(threaded + plain, "Choosing short inputs")
    longest_first = [data for data in (*threaded[::-1], *plain[::-1]) if data in short]
    return sorted(select(longest_first, "Dropping those that others cover"))


def _with_progress(inputs: list[bytes], title: str, tell: Tell) -> Iterator[bytes]:
    for done, data in enumerate(inputs):
        tell(title, done, len(inputs))
        yield data


def _adds(executor: Executor, data: bytes, plans: Records, seen: set[Hashable]) -> bool:
    """Whether an input shows something that those before it did not. Adds that to `seen`."""
    known, covers = len(seen), False
    batches = _run(executor, data, plans[:1])
    first = batches[0][0]
    if first["threads"][0] and first["outcome"][0] != Outcome.TIMEOUT:
        batches += _run(executor, data, plans[1:])
    for results, pairs in batches:
        covers |= bool((results["news"] & _COVERAGE).any())
        failed = results[results["outcome"] > Outcome.REJECTED]
        seen.update(failed[["outcome", "signature"]].tolist())
        seen.update(pairs[["first", "second", "kind"]].tolist())
    return covers or len(seen) > known


def _run(executor: Executor, data: bytes, plans: Records) -> list[tuple[Records, Records]]:
    """The results and new pairs of each batch that it takes to run an input under the plans."""
    batches = []
    while len(plans):
        executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
        runs = executor.runs[: len(plans)]
        runs[:] = 0
        runs["input_size"], runs["flags"], runs["plan"] = len(data), RunFlag.CHECK, plans
        made = executor.run_batch(len(plans))
        batches.append((executor.results[:made].copy(), executor.pairs().copy()))
        plans = plans[made:]
    return batches
