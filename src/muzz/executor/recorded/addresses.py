"""From an address in a running variant to a place in one of its files."""

import bisect
import os
from pathlib import Path

from muzz.executor.observation import Address

# Variants are not position-independent, so their own code and data lie below this.
_EXECUTABLE_END = 1 << 31
_NULL_PAGES = 1 << 16


class AddressMap:
    """The files that a process has mapped."""

    def __init__(self, maps: bytes, executable: Path) -> None:
        self._executable = str(executable)
        self._ranges: list[tuple[int, int, int, str]] = []
        bases: dict[str, int] = {}
        for line in os.fsdecode(maps).split("\n"):
            fields = line.split(maxsplit=5)
            if len(fields) == 6 and fields[5].startswith("/") and fields[1].endswith("p"):
                start, end = (int(bound, 16) for bound in fields[0].split("-"))
                self._ranges.append((start, end, bases.setdefault(fields[5], start), fields[5]))

    def locate(self, address: int) -> Address | None:
        """None for the heap, a stack, or nowhere."""
        if address < _EXECUTABLE_END:
            return Address(self._executable, address) if address >= _NULL_PAGES else None
        index = bisect.bisect(self._ranges, (address + 1,)) - 1
        if index < 0 or address >= self._ranges[index][1]:
            return None
        _, _, base, file = self._ranges[index]
        return Address(file, address - base)
