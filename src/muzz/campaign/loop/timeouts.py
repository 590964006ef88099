"""Decides when to follow up a run that timed out, which takes seconds if it was only slow."""

from collections import deque
from typing import Any, NamedTuple

from muzz.executor.observation import Records
from muzz.runtime.protocol import ResultFlag

_SHARE = 0.1
"""Of the search, which may go to runs that prove to be no finding."""
_GREEDY_SECONDS = 5


class Overdue(NamedTuple):
    """A run of a batch that timed out."""

    data: bytes
    run: Any
    result: Any
    pairs: Records
    levels: Records
    weights: Records
    """With these two, its plan gives the same run again."""


class Timeouts:
    """None is dropped. One waits only while earlier ones have not been paid for."""

    def __init__(self) -> None:
        self._waiting: deque[Overdue] = deque()
        self._debt = 0.0

    def add(self, overdue: Overdue) -> None:
        """Takes the first run to time out in some place, or a later one of a sample."""
        # A run that is filling more memory than it may have nearly always just reaches the limit.
        if overdue.result["flags"] & ResultFlag.GREEDY and not self._waiting:
            self.charge(_GREEDY_SECONDS)
        self._waiting.append(overdue)

    def due(self, *, now: bool) -> Overdue | None:
        """The next run that has waited long enough."""
        return self._waiting.popleft() if self._waiting and (now or self._debt <= 0) else None

    def inputs(self) -> list[bytes]:
        """The inputs of the runs that wait."""
        return [each.data for each in self._waiting]

    def charge(self, seconds: float) -> None:
        """A follow-up took this long, and showed nothing new."""
        self._debt += seconds * 1e9

    def earn(self, cost: int) -> None:
        """The search's runs have cost this much."""
        self._debt = max(0.0, self._debt - _SHARE * cost)
