"""Plans: what the search hands the runtime in place of an explicit schedule.

A plan is a strategy, a seed and a few rules. It is never stored, because what it means may change
from one release to the next.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from muzz.runtime.protocol import PLAN, Strategy
from muzz.schedule.decisions import INJECTED, KINDS
from muzz.schedule.machine import machine_of
from muzz.schedule.record import Schedule

Plans = npt.NDArray[Any]

_DRAWN = [(kind, np.array(kind.odds, np.uint8)) for kind in KINDS.values() if kind.odds]
# In 256. They suit runs that make from a few such calls to a few hundred.
_FAULT_ODDS = (1, 4, 16, 64, 128)


def calm_plan() -> Any:
    """The plan that switches threads only where it must."""
    return np.zeros(1, PLAN)[0]


def random_plans(
    rng: np.random.Generator, count: int, strategy: int = Strategy.POS, steps: int = 64
) -> Plans:
    """Plans of one strategy, for runs that make about `steps` choices."""
    plans = np.zeros(count, PLAN)
    seeds, dice, *draws = rng.integers(1, 1 << 32, (2 + len(_DRAWN), count), np.uint32)
    plans["seed"] = seeds
    plans["strategy"] = strategy
    plans["steps"] = max(steps, 1)
    for (kind, odds), draw in zip(_DRAWN, draws, strict=True):
        plans["odds"][:, kind.number] = odds[draw % len(odds)]
        plans["most"][:, kind.number] = kind.most
    plans["unlocks"] = (dice >> 6 & 3) == 0
    plans["depth"] = 1 + (dice >> 8 & 3)
    plans["entropy"] = dice >> 10 & 15
    return plans


def inject_mask(kinds: Iterable[str]) -> int:
    """A plan's `inject`, for these kinds of decision."""
    return sum({1 << KINDS[name].number for name in kinds})


def injected_kinds(plan: Any) -> tuple[str, ...]:
    """The kinds of call that may fail under a plan."""
    mask = int(plan["inject"])
    return tuple(name for name in INJECTED if mask >> KINDS[name].number & 1)


def fail_at_random(rng: np.random.Generator, plans: Plans, kinds: Iterable[str]) -> None:
    """Has calls of these kinds fail, where nothing is known of which calls a run makes."""
    for name in kinds:
        plans["inject"] |= inject_mask([name])
        plans["odds"][:, KINDS[name].number] = rng.choice(_FAULT_ODDS, len(plans))
        plans["most"][:, KINDS[name].number] = rng.integers(1, 3, len(plans))


def carry_over(plans: Any, schedule: Schedule) -> None:
    """Gives one plan or several the schedule's machine, and lets the same kinds of call fail."""
    plans["entropy"] = schedule.entropy
    plans["machine"] = machine_of(schedule)
    plans["inject"] = inject_mask(schedule.inject)
