"""Varies the values that start-up or the prologue asks for, and that so are part of the snapshot.

The program has to start again for each other value. So the search mostly stays on the calm machine,
and now and then makes a *tour* of others.
"""

from collections import deque

import numpy as np

from muzz.runtime.protocol import Limit
from muzz.schedule.machine import (
    CLOCK,
    EARLY_RANDOM,
    PROCESSOR_COUNTS,
    PROCESSORS,
    Columns,
    Machines,
    random_machines,
)

_FIRST_RUNS, _FIRST_COST = 256, 500_000_000
"""The first tour comes after either. Most bugs have shown by then."""
_RUNS_FACTOR = 8
"""The next comes when the search has made this many times the runs, or sooner by cost."""
_HOME_SHARE = 4
"""The calm machine gets this many times the runs of a tour, and the cost of its starts."""
_START_COST = 20_000_000
"""About what starting a small program takes."""
_STOPS = {PROCESSORS: len(PROCESSOR_COUNTS), CLOCK: 1, EARLY_RANDOM: 16}
_LAST_MILLISECOND = 999_000
"""Nearly any span that a program adds to this reading carries into the next second."""
_CALM: Machines = np.zeros(Limit.MACHINE_KINDS, np.uint32)


class Tours:
    """Says which machine the search is on."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.machine = _CALM
        self._rng = rng
        self._stops: deque[Machines] = deque()
        self._stop_count = self._stay = 0
        self._end_run, self._end_cost = _FIRST_RUNS, _FIRST_COST

    def advance(self, early: Columns, start_cost: int, runs: int, cost: int) -> int:
        """Moves on if the search's `runs` and `cost` say so. Returns the most runs to make here."""
        if runs >= self._end_run or cost >= self._end_cost:
            if not self._stops:
                self._plan(early, runs)
            self.machine = self._stops.popleft()
            start_cost += _START_COST
            if self._stops:
                self._end_run, self._end_cost = runs + self._stay, cost + start_cost
            else:
                self._end_run = runs * _RUNS_FACTOR
                self._end_cost = cost + 2 * start_cost * self._stop_count * _HOME_SHARE
        return self._end_run - runs

    def _plan(self, early: Columns, runs: int) -> None:
        count = max(stops for column, stops in _STOPS.items() if early[column])
        machines = random_machines(self._rng, count)
        machines[:, PROCESSORS] = np.resize(PROCESSOR_COUNTS, count)
        if not self._stop_count:
            machines[0, CLOCK] = _LAST_MILLISECOND
        self._stops.extend([*machines, _CALM])
        self._stop_count, self._stay = count, 1 + runs // (_HOME_SHARE * count)
