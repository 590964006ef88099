"""Plans: what the search hands the runtime in place of an explicit schedule.

A plan is a strategy, a seed and a few rules. It is never stored, because what it means may change
from one release to the next.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

from muzz.runtime.protocol import PLAN, Strategy
from muzz.schedule.decisions import KINDS

Plans = npt.NDArray[Any]

_DRAWN = [(kind, np.array(kind.odds, np.uint8)) for kind in KINDS.values() if kind.odds]
# One random word supplies a plan's settings. These bits of it are free for the kinds' odds.
_ODDS_SHIFTS = (0, 3, *range(14, 30, 3))


def calm_plan() -> Any:
    """The plan that switches threads only where it must."""
    return np.zeros(1, PLAN)[0]


def random_plans(
    rng: np.random.Generator, count: int, strategy: int = Strategy.POS, steps: int = 64
) -> Plans:
    """Plans of one strategy, for runs that make about `steps` choices."""
    plans = np.zeros(count, PLAN)
    seeds, dice = rng.integers(1, 1 << 32, (2, count), np.uint32)
    plans["seed"] = seeds
    plans["strategy"] = strategy
    plans["steps"] = max(steps, 1)
    for index, (kind, odds) in enumerate(_DRAWN):
        plans["odds"][:, kind.number] = odds[(dice >> _ODDS_SHIFTS[index] & 7) % len(odds)]
        plans["most"][:, kind.number] = kind.most
    plans["unlocks"] = (dice >> 6 & 3) == 0
    plans["depth"] = 1 + (dice >> 8 & 3)
    plans["entropy"] = dice >> 10 & 15
    return plans
