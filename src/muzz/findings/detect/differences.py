"""Symptoms that lie in how one run differs from other runs of the same input."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation
from muzz.executor.products import STANDARD_OUTPUT
from muzz.findings.detect.failed_tests import exit_symptom
from muzz.findings.detect.symptom import Symptom, identify
from muzz.findings.kinds import Kind
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Outcome, ResultFlag
from muzz.schedule.machine import only_machine
from muzz.schedule.plan import Plans, carry_over, random_plans
from muzz.schedule.record import Schedule

if TYPE_CHECKING:
    from muzz.findings.executor_pool import ExecutorPool

# How many other schedules are tried, and what they may cost together in about nanoseconds.
_FEWEST_OTHERS, _MOST_OTHERS, _OTHERS_COST = 8, 256, 200_000_000
_QUOTED_BYTES = 24
_BLOCK_BYTES = 1 << 16


def compared_symptoms(pool: "ExecutorPool", seen: Observation, kind: Kind) -> list[Symptom]:
    """The symptoms of this kind that show when the run is set beside others."""
    if seen.outcome != Outcome.OK or seen.schedule is None or not seen.result["threads"]:
        return []
    if seen.result["flags"] & ResultFlag.INJECTED:
        return []
    if kind == "nondeterminism":
        return list(_differences(pool, seen, seen.schedule))
    is_hurried = any(each.kind == "timeout" for each in seen.schedule.decisions)
    if not seen.code or is_hurried or seen.result["flags"] & ResultFlag.FAILED_TEST:
        return []
    if not pool.can_exit_with_zero(seen.input, seen.schedule, other_plans(seen, on_time=True)):
        return []
    return [exit_symptom(seen, pool.code, f"exits with status {seen.code}", varies=True)]


def other_plans(seen: Observation, *, on_time: bool = False) -> Plans:
    """A fixed sample of schedules for a run's input, on the same machine.

    The first is the calm one. With `on_time`, no timeout fires early in any.
    """
    count = min(max(_OTHERS_COST // int(seen.result["cost"] + 1), _FEWEST_OTHERS), _MOST_OTHERS)
    plans = random_plans(np.random.default_rng(0), count, steps=int(seen.result["choices"]))
    plans[0] = np.zeros((), plans.dtype)
    carry_over(plans, seen.schedule or Schedule())
    if on_time:
        plans["odds"] = 0
    return plans


def _differences(pool: "ExecutorPool", seen: Observation, schedule: Schedule) -> Iterator[Symptom]:
    """If any two schedules differ, one of them differs from the calm one. So that is the other."""
    schedules = schedule, only_machine(schedule)
    if schedule == schedules[1]:
        return
    this, calm = (pool.products(seen.input, each) for each in schedules)
    if this.files == calm.files or (calm.seen.outcome, calm.seen.code) != (seen.outcome, seen.code):
        return
    # What differs between two runs of one schedule, such as a child's process id, proves nothing.
    again = pool.products(seen.input, schedules[1]).files
    for name in sorted(this.files.keys() | calm.files.keys()):
        ours, theirs = this.files.get(name), calm.files.get(name)
        if ours != theirs and theirs == again.get(name):
            subject = "The standard output" if name == STANDARD_OUTPUT else f"The file {name}"
            # Names often hold the number of a part or a thread, and all those are one bug.
            key = re.sub(r"\d+", "0", Path(name).name)
            identity = identify("nondeterminism", [key], [], [])
            yield Symptom(
                kind="nondeterminism",
                identity=replace(identity, outline=identity.key),
                summary=f"{subject} depends on the schedule: {_first_difference(ours, theirs)}.",
                place=_last_switch(schedule, pool.code),
                traces=(),
            )


def _first_difference(ours: bytes | None, theirs: bytes | None) -> str:
    if ours is None or theirs is None:
        return f"only {'the calm schedule' if ours is None else 'this schedule'} leaves it"
    size = min(len(ours), len(theirs))
    unequal = np.frombuffer(ours, np.uint8, size) != np.frombuffer(theirs, np.uint8, size)
    offset = int(unequal.argmax()) if unequal.any() else size
    is_text = b"\0" not in ours[:_BLOCK_BYTES] and ours[:_BLOCK_BYTES].isascii()
    line = ours.count(b"\n", 0, offset) + 1
    where = f"at byte {offset:,}" + f" (line {line:,})" * is_text

    def quote(content: bytes) -> str:
        part = content[offset : offset + _QUOTED_BYTES]
        return "its end" if not part else repr(part)[1:] if is_text else part[:8].hex(" ")

    return f"{where}, this schedule gives {quote(ours)} and the calm one {quote(theirs)}"


def _last_switch(schedule: Schedule, code: Code) -> Location:
    """In a shrunk schedule that is where the runs part."""
    unusual_last = sorted(schedule.decisions, key=lambda each: each.kind != "forced")
    places = (code.site(code.program.sites.find(each.site) or 0) for each in reversed(unusual_last))
    return next((place for place in places if place.file), Location())
