"""Adds to a batch's plans what the platform may do: another machine, and calls that fail.

Nothing is varied until a run has asked for it, so the calm value always comes first, and a program
that never asks costs nothing.
"""

import numpy as np

from muzz.campaign.events import Totals
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.observation import Records
from muzz.runtime.protocol import RunFlag
from muzz.schedule.machine import columns_in, random_machines
from muzz.schedule.plan import Plans, inject_mask
from muzz.search.schedules.faults import Faults
from muzz.search.schedules.openings import as_leaders
from muzz.search.schedules.tours import Tours

# The share of plans that get an aim. Without --inject there are only weak compare-exchanges, which
# nearly always stand in a loop.
_INJECTING_SHARE, _USUAL_SHARE = 0.5, 0.125


class Choices:
    """Call `complete` before each batch of the search, and `observe` after it."""

    def __init__(self, settings: Settings) -> None:
        self._rng = rng = np.random.default_rng([settings.seed, 1])
        self._inject = inject_mask(settings.inject)
        self._faults = Faults(rng)
        self._tours = Tours(rng)

    def complete(self, executor: Executor, count: int, totals: Totals, *, calm: bool) -> int:
        """Fills in the first `count` plans, and returns how many of them to run."""
        asked, early, start_cost = executor.seen[["asked", "asked_early", "early_cost"]].item()
        if not (asked or self._inject or self._faults):
            return count
        pinned = columns_in(early)
        if early and not calm:
            count = min(count, self._tours.advance(pinned, start_cost, totals.runs, totals.cost))
        plans = executor.runs["plan"][:count]
        if self._inject:
            plans["inject"] = self._inject
        if not calm:
            # A traced run gives the profile for later plans, so it should be an ordinary one.
            self._vary(
                plans[int(bool(executor.runs["flags"][0] & RunFlag.TRACE)) :], asked & ~early
            )
        if early:
            plans["machine"][:, pinned] = self._tours.machine[pinned] * (not calm)
        return count

    def align(self, executor: Executor, count: int, group: int) -> None:
        """Gives each `group` of runs the same values for what openings have asked."""
        if group > 1 and (asked := int(executor.seen["asked_in_opening"])):
            for column in np.flatnonzero(columns_in(asked)):
                as_leaders(executor.runs["plan"]["machine"][:count, column], group)

    def observe(self, executor: Executor, results: Records) -> None:
        """Takes the results of the batch."""
        chances = executor.chances()
        if len(chances) or self._faults:
            self._faults.observe(executor.runs["plan"], results, chances)

    def _vary(self, plans: Plans, asked: int) -> None:
        """A plan that follows a kept schedule stays as it is, and a mutant keeps what it has."""
        is_free = plans["script_count"] == 0
        if asked:
            fresh = np.flatnonzero(is_free & ~plans["machine"].any(1))
            plans["machine"][fresh] = random_machines(self._rng, len(fresh)) * columns_in(asked)
        if self._faults:
            is_free &= plans["aims"]["site"][:, 0] == 0
            share = _INJECTING_SHARE if self._inject else _USUAL_SHARE
            chosen = np.flatnonzero(is_free & (self._rng.random(len(plans)) < share))
            if len(chosen):
                self._faults.aim(plans, chosen)
