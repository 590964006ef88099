"""Mutants that start threads and reach no new code, and so would get only a single schedule.

A bug may need a value that no branch reveals, such as a flag or a size, and a schedule too. One
input can only show so much, so half of its schedules go to such mutants of it instead.
"""

from collections import deque
from collections.abc import Iterable
from itertools import islice

_MOST_SOLVED, _MOST_RANDOM = 64, 32
_SOLVED_AT_ONCE, _RANDOM_AT_ONCE = 16, 4
"""From one batch. A stage has several rounds, and copying many mutants would slow the search."""
_MOST_BYTES = 4096
"""One change in a longer input is unlikely to be the one that matters, and hundreds are kept."""


class Siblings:
    """The siblings of one input."""

    def __init__(self) -> None:
        self.share, self.spent = 2.0, 0.0
        """As for a view."""
        self._solved: dict[bytes, None] = {}
        self._random: deque[bytes] = deque(maxlen=_MOST_RANDOM)
        self._taken = 0

    def __bool__(self) -> bool:
        return bool(self._solved or self._random)

    def add(self, mutants: Iterable[bytes], *, solved: bool) -> None:
        """Those that the comparison stage has `solved` come likeliest first, and stay."""
        room = min(_SOLVED_AT_ONCE, _MOST_SOLVED - len(self._solved)) if solved else _RANDOM_AT_ONCE
        short = [data for data in islice(mutants, room) if len(data) <= _MOST_BYTES]
        if solved:
            self._solved.update(dict.fromkeys(short))
        else:
            self._random.extend(short)

    def next(self, count: int) -> list[bytes]:
        """Up to `count` of them, going on where the last call ended."""
        everyone = deque(dict.fromkeys((*self._solved, *self._random)))
        everyone.rotate(-self._taken)
        self._taken += count
        return list(islice(everyone, count))
