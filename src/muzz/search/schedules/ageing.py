"""Forgets old interleavings, so that a long campaign can still tell new ones.

The runtime keeps one bit for each, by its hash. In a full map nothing would ever be new again, and
the search would lose its guide.
"""

import numpy as np

from muzz.executor.observation import Records

_FULL = 0.9
"""With this share of the bytes in use, a quarter of the bits are, and hide as many new ones."""
_PARTS = 16


class Ageing:
    """Clears the part of the map that was cleared longest ago."""

    def __init__(self) -> None:
        self._cleared = 0

    def make_room(self, interleavings: Records) -> None:
        """Changes nothing while there is room."""
        while np.count_nonzero(interleavings) > _FULL * len(interleavings):
            interleavings.reshape(_PARTS, -1)[self._cleared % _PARTS] = 0
            self._cleared += 1
