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

    def __init__(self) -> None:
        self._credit = 0.0
        self._usual_cost = 1.0

    def mark(self, plans: Plans) -> None:
        """Sets the flag in each plan. The first is spared, as its run may be made a profile of."""
        share = min(_SHARE, self._credit / self._usual_cost / len(plans))
        # Other things depend on the seed's high bits, so those are mixed with the rest.
        plans["is_relentless"] = plans["seed"] * np.uint32(0x9E3779B1) < share * 2**32
        plans["is_relentless"][0] = False

    def charge(self, plans: Plans, costs: Records) -> None:
        """Takes the costs of the first runs of a batch."""
        spent = costs[plans["is_relentless"][: len(costs)] != 0]
        self._credit += _SHARE * int(costs.sum()) - int(spent.sum())
        if len(spent):
            self._usual_cost += (float(spent.mean()) - self._usual_cost) / 8
        # Credit that was not needed is not saved up for a burst.
        self._credit = min(self._credit, self._usual_cost * len(costs))
