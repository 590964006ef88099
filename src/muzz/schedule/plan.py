"""Plans: what the search hands the runtime in place of an explicit schedule.

A plan is a strategy, a seed and a few rules. It is never stored, because what it means may change
from one release to the next.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

from muzz.runtime.protocol import PLAN, Strategy

Plans = npt.NDArray[Any]

# The odds, in 256, that a step lets a timeout fire early. A quarter of all runs keep to the clock.
_TIMEOUT_ODDS = np.array([0, 0, 2, 8, 32, 64, 128, 255], np.uint8)
_SPURIOUS_ODDS = np.array([0, 0, 0, 0, 0, 0, 32, 128], np.uint8)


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
    plans["timeouts"] = _TIMEOUT_ODDS[dice & 7]
    plans["spurious"] = _SPURIOUS_ODDS[dice >> 3 & 7]
    plans["unlocks"] = (dice >> 6 & 3) == 0
    plans["depth"] = 1 + (dice >> 8 & 3)
    plans["entropy"] = dice >> 10 & 15
    return plans
