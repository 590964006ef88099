"""Decides how long the search's runs may take, and when to follow up one that timed out."""

from collections import deque
from typing import Any, NamedTuple

from muzz.executor.observation import Records
from muzz.executor.target import HANG_SECONDS, Target, ample_ms
from muzz.search.cost import Allowance

_SHARE = 0.1
"""Of the search, which may go to runs that prove to be no finding."""
# Like AFL, allow a run some multiple of the slowest good one. Costs are rough, so it is generous.
_COST_FACTOR = 20
# Shorter limits would be hit whenever the machine is busy.
_SHORTEST_MS = 100


class TimeLimit:
    """A tight limit keeps the search fast, and does no harm: what it cuts short is followed up."""

    def __init__(self, target: Target) -> None:
        self.target = target
        """Its limit is the most that a run of the search gets: -t, or what starting inputs need."""
        self._usual_ms = _SHORTEST_MS
        self._trusts_offered = target.adapts_timeout

    def for_batch(self, *, offered: bool) -> int:
        """The limit in milliseconds. Inputs that are `offered` get all the time that they need."""
        if not offered:
            return min(self._usual_ms, self.target.timeout_ms)
        return max(self.target.timeout_ms, HANG_SECONDS * 1000 * self._trusts_offered)

    def note_cost(self, cost: int) -> None:
        """A run of this cost has ended well."""
        self._usual_ms = max(self._usual_ms, _COST_FACTOR * cost // 1_000_000)

    def note_slow(self, seconds: float, *, starting: bool) -> None:
        """A run has ended by itself after so long."""
        self._usual_ms = max(self._usual_ms, ample_ms(seconds))
        if starting and self.target.adapts_timeout:
            self.target = self.target.allowing(seconds)

    def note_endless_offer(self) -> None:
        """An offered input has had all its time. A corpus may hold many like it."""
        self._trusts_offered = False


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
        self.allowance = Allowance(_SHARE)
        """A follow-up that showed nothing new is charged to it."""

    def add(self, overdue: Overdue) -> None:
        """Takes the first run to time out in some place, or a later one of a sample."""
        self._waiting.append(overdue)

    def due(self, *, now: bool) -> Overdue | None:
        """The next run that has waited long enough."""
        return self._waiting.popleft() if self._waiting and (now or self.allowance) else None

    def inputs(self) -> list[bytes]:
        """The inputs of the runs that wait."""
        return [each.data for each in self._waiting]
