"""The unit of every budget in the search.

A run's *cost* is about the nanoseconds that it takes. The runtime counts it from edges, steps and
system calls and never reads a clock, so the same seed gives the same campaign on any machine.
"""

BATCH_OVERHEAD = 500_000
"""About what Python spends on filling a batch and reading its results, however few its runs."""

_NEVER_COSTLY = 4_000_000
"""A few runs of this length go unnoticed, however quick the others are."""
_COSTLY_FACTOR = 16
"""Inputs of one program commonly differ by several times. This far out, one is an outlier."""


def most_ordinary(usual: float) -> int:
    """The highest cost that is no outlier among runs of the `usual` cost."""
    return int(max(_NEVER_COSTLY, _COSTLY_FACTOR * usual))


def is_costly(cost: float, usual: float) -> bool:
    """Whether a few such runs would hold up a search whose runs have the `usual` cost."""
    return cost > most_ordinary(usual)


class Allowance:
    """Keeps slow work to a share of the search. It is true whenever more of that work may begin."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._debt = 0.0

    def __bool__(self) -> bool:
        return self._debt <= 0

    def charge(self, cost: float) -> None:
        """Some of the slow work has had this cost."""
        self._debt += cost

    def earn(self, cost: float) -> None:
        """The search's runs have cost this much."""
        self._debt = max(0.0, self._debt - self._share * cost)
