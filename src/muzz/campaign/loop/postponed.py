"""Mutants that cost far more than their parents, and so wait until the search has earned them.

One changed size field can make a program fill a gigabyte, in the time of 10,000 other runs. The
runtime breaks such a run off early. It counts as not made, and is made in full from here.
"""

from collections import deque
from typing import Any, NamedTuple

from muzz.search.corpus import Entry
from muzz.search.cost import Allowance

_SHARE = 0.2
"""Of the search's cost. Bugs that need large sizes get that much, and the rest go on."""
_MOST_WAITING = 64
"""Of those that were broken off in a known place. More come than can be run, and they are alike."""


class Mutant(NamedTuple):
    """An input, and the run that it was to have."""

    data: bytes
    run: Any
    parent: Entry


class Postponed:
    """Those that were broken off in a new place go first, as they may have met an endless loop."""

    def __init__(self) -> None:
        self.allowance = Allowance(_SHARE)
        self._new: deque[Mutant] = deque()
        self._others: deque[Mutant] = deque(maxlen=_MOST_WAITING)

    def add(self, mutant: Mutant, *, is_new: bool) -> None:
        """Takes a mutant whose run was broken off."""
        (self._new if is_new else self._others).append(mutant)

    def due(self) -> Mutant | None:
        """The next to run, if the earlier ones have been paid for."""
        waiting = self._new or self._others
        return waiting.popleft() if waiting and self.allowance else None
