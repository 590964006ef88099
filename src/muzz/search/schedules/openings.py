"""Sizes the groups of runs that share an opening, which the runtime then makes only once.

A group has one input, one set of flags and one machine. So the larger it is, the more schedules are
tried in a second, and the fewer of those.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import ResultFlag

_RETURN = 4
"""An input's own schedules cost at least so many times as much as the opening that they share."""
_SMALLEST_GROUP = 16
"""Taking the snapshot costs a few resets, which then hardly count."""
_FEWEST_GROUPS = 16
"""A group is at most this part of the runs before it, so a short search still tries many."""


class Opening(NamedTuple):
    """The costs of an input's runs before their first thread, and from then on."""

    cost: int = 0
    """0 if that is short, or cannot be shared."""
    rest: int = 1

    @classmethod
    def of(cls, result: Any) -> Self:
        """From the result of a traced run."""
        cost = int(result["opening"])
        return cls(cost, max(whole_cost(result) - cost, 1))

    @property
    def paying_runs(self) -> int:
        """After so many runs it has paid for itself."""
        return _RETURN * self.cost // self.rest

    def group(self, runs: int, *, of_sibling: bool = False) -> int:
        """How many runs are to share it, for an input that has had `runs`."""
        # A sibling's schedules cost what its opening does, so no kind of bug waits long.
        size = self.cost // self.rest
        if self.cost and not of_sibling:
            size = max(self.paying_runs, _SMALLEST_GROUP)
        return max(1, min(size, runs // _FEWEST_GROUPS))


def as_leaders(values: Records, group: int) -> None:
    """Gives each run the value of the first in its group."""
    if group > 1:
        values[:] = np.repeat(values[::group], min(group, len(values)))[: len(values)]


def whole_cost(result: Any) -> int:
    """What a run would have cost from its beginning."""
    return int(result["cost"] + result["opening"] * bool(result["flags"] & ResultFlag.RESUMED))
