"""Decides how many runs look for races, which can make a run several times slower."""

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import News

_SHARES = (0.04, 0.12)
"""Of the runs' own cost, which checking may add: always, and while sites are still meeting."""
_FRESH_COST = 500_000_000
_NEWS = int(News.PAIR | News.SUSPECT)
_GRANT = 20_000_000
"""In about nanoseconds. It has a small program's first thousands of runs all checked."""


class Checking:
    """A budget, with credit for the beginning of a campaign."""

    def __init__(self) -> None:
        self._credit = float(_GRANT)
        self._price = 1000.0
        self._since_news = 0

    def affordable(self, runs: int) -> int:
        """How many of a batch's runs to check."""
        return int(min(runs, max(0.0, self._credit / self._price)))

    def note(self, cost: int, results: Records) -> None:
        """Takes a batch's results and their own cost."""
        prices = results["check_cost"]
        spent = int(prices.sum())
        self._since_news = 0 if (results["news"] & _NEWS).any() else self._since_news + cost
        share = _SHARES[self._since_news < _FRESH_COST]
        self._credit = min(self._credit + share * cost - spent, _GRANT)
        if spent:
            self._price = (self._price + spent / np.count_nonzero(prices)) / 2
