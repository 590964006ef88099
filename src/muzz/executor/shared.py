"""The block of memory that Python and the runtime share."""

import mmap
import os
from typing import Any

import numpy as np

from muzz.runtime.protocol import SHARED, Limit


class SharedBlock:
    """`struct muzz_shared`, in an anonymous file that vanishes with its last user."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("muzz")
        os.ftruncate(self.descriptor, SHARED.itemsize)
        self._whole = np.ndarray((), SHARED, mmap.mmap(self.descriptor, SHARED.itemsize))

    def __getitem__(self, field: str) -> Any:
        return self._whole[field]

    def forget_runs(self, size: int) -> None:
        """Clears what runs have shown of a program that has at most `size` edges and sites."""
        seen = self["seen"]
        for name in seen.dtype.names:
            if seen[name].ndim:
                seen[name][: max(size, Limit.SEEN_SLOTS)] = 0
            elif name != "run":  # The runtime tags its own tables with that count.
                seen[name] = 0

    def close(self) -> None:
        """The memory goes once no view of it is left."""
        os.close(self.descriptor)
