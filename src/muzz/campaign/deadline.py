"""Bounds a session by the clock, whatever it is doing when its time runs out.

A timer raises `OutOfTime` in the main thread, as Ctrl-C raises `KeyboardInterrupt`. So no run,
build, confirmation or shrink has to watch the clock, and none can overlook it. Whoever catches it
does no more of that work, and only saves what is left to do.
"""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn, Self

# A command ends within -V and an overtime of this many seconds or this share, whichever is more.
_OVERTIME_SECONDS = 10
_OVERTIME_SHARE = 0.2
_SHARES_OF_OVERTIME = (0.3, 0.6, 0.75)
"""By when `search`, `work` and `waiting` end. That leaves each step over a second."""
_SOONEST_SECONDS = 1e-3
"""A timer of 0 would be no timer."""
_LONGEST_SECONDS = 1e8
"""The timer refuses far greater values, and three years is as good as no limit."""


class OutOfTime(BaseException):
    """The deadline has passed. It is no `Exception`, so that no handler of errors swallows it."""


@dataclass(frozen=True)
class Deadlines:
    """When each part of a session ends at the latest, by `time.monotonic`."""

    shrinking: float = math.inf
    """Of earlier sessions' findings, which comes first and must leave time to search."""
    search: float = math.inf
    """No new batch of runs begins. Only a search that was held up, as by shrinking, gets here."""
    work: float = math.inf
    """Workers break off what they are doing, and report what is left."""
    waiting: float = math.inf
    """Workers that have not answered are given up. The rest of the overtime is for saving."""

    @classmethod
    def after(cls, seconds: float | None) -> Self:
        """The deadlines for `-V seconds`, counted from now."""
        if seconds is None:
            return cls()
        overtime = max(_OVERTIME_SECONDS, _OVERTIME_SHARE * seconds)
        end = time.monotonic() + seconds
        search, work, waiting = (end + share * overtime for share in _SHARES_OF_OVERTIME)
        return cls(search - seconds / 2, search, work, waiting)


@contextmanager
def until(moment: float) -> Iterator[None]:
    """Raises `OutOfTime` in the block at `moment` of `time.monotonic`. Blocks can be nested."""
    outer = signal.getitimer(signal.ITIMER_REAL)[0] or math.inf
    outer += time.monotonic()
    if moment >= outer:
        yield
        return
    handler = signal.signal(signal.SIGALRM, _expire)
    try:
        _set_timer(moment)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer < math.inf:
            _set_timer(outer)


def _set_timer(moment: float) -> None:
    seconds = min(max(moment - time.monotonic(), _SOONEST_SECONDS), _LONGEST_SECONDS)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _expire(*_: object) -> NoReturn:
    raise OutOfTime
