"""Which locks each thread holds, worked out from a run's traced steps."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from muzz.executor.observation import Records
from muzz.findings.detect.actions import LOCKINGS
from muzz.runtime.protocol import Op


class Hold(NamedTuple):
    """One acquisition of a lock: by which thread, at which step, and with which operation."""

    lock: int
    thread: int
    step: int
    site: int
    op: int


class Holdings:
    """Follows a run's steps from the start, and keeps track of who holds which lock."""

    def __init__(self, steps: Records) -> None:
        ops = [*LOCKINGS, Op.TRY_LOCK, Op.UNLOCK, Op.WAIT]
        indices = np.flatnonzero(np.isin(steps["op"], ops))
        rows = steps[indices][["op", "thread", "object", "site", "value"]].tolist()
        self._events = list(zip(indices.tolist(), rows, strict=True))[::-1]
        self._by_thread: dict[int, list[Hold]] = defaultdict(list)
        self._by_lock: dict[int, list[Hold]] = defaultdict(list)

    def held(self, thread: int) -> tuple[Hold, ...]:
        """What a thread holds at the point reached, oldest first."""
        return tuple(self._by_thread[thread])

    def advance(self, stop: int) -> Iterator[Hold]:
        """Follows the run up to step `stop`, exclusive, and yields each acquisition on the way.

        While an acquisition is being yielded, `held` does not include it yet.
        """
        while self._events and self._events[-1][0] < stop:
            index, (op, thread, lock, site, value) = self._events.pop()
            if op in (Op.UNLOCK, Op.WAIT):
                self._release(value if op == Op.WAIT else lock, thread)
            # The lock must be free, or be shared among readers. Otherwise this was a failed
            # attempt, or a recursive lock by its holder.
            elif all(op == each.op == Op.READ_LOCK for each in self._by_lock[lock]):
                hold = Hold(lock, thread, index, site, op)
                yield hold
                self._by_lock[lock].append(hold)
                self._by_thread[thread].append(hold)

    def _release(self, lock: int, thread: int) -> None:
        holds = self._by_lock[lock]
        if holds:
            hold = next((each for each in holds if each.thread == thread), holds[0])
            holds.remove(hold)
            self._by_thread[hold.thread].remove(hold)
