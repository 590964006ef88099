"""Lets a thread that spins for long and then parks get that far, in a bounded share of the work.

Under a *relentless* plan a spinning thread goes before all others, for thousands of turns. Where
the loop is one that never ends by itself, that costs as much as a hundred other runs, and shows
nothing.
"""

import numpy as np

from muzz.executor.observation import Records
from muzz.schedule.plan import Plans

_SHARE = 1 / 16
"""Of the runs, and of the cost."""


class RelentlessShare:
    """Decides which plans are relentless."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._credit = 0.0
        self._usual_cost = 1.0

    def mark(self, plans: Plans) -> None:
        """Sets the flag in each plan. The first is spared, as its run may be made a profile of."""
        affordable = max(min(self._credit / self._usual_cost, _SHARE * len(plans)), 0)
        plans["is_relentless"] = False
        if len(plans) > 1:
            chosen = self._rng.integers(1, len(plans), int(affordable + self._rng.random()))
            plans["is_relentless"][chosen] = True

    def charge(self, plans: Plans, costs: Records) -> None:
        """Takes the costs of the first runs of a batch."""
        spent = costs[plans["is_relentless"][: len(costs)] != 0]
        self._credit += _SHARE * int(costs.sum()) - int(spent.sum())
        if len(spent):
            self._usual_cost += (float(spent.mean()) - self._usual_cost) / 2
        # Credit that was not needed is not saved up for a burst.
        self._credit = min(self._credit, self._usual_cost * len(costs))
