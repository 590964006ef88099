"""Python's side of the compiled mutators: the strings that they draw on, and their output."""

import ctypes
from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Records
from muzz.search.compiled.library import MUTATORS, build_library
from muzz.search.inputs import layout

Arena = npt.NDArray[np.uint8]

CACHED_BYTES = 1 << 19
"""A batch ends once its inputs fill this much, so that the target finds them in the cache."""


class Strings:
    """A table of byte strings that compiled code reads in place."""

    def __init__(self, table: Records, strings: Iterable[bytes]) -> None:
        self.items: list[bytes] = []
        self._table = table
        self._spans = np.zeros(0, layout.SPAN)
        for string in strings:
            self.append(string)

    def __len__(self) -> int:
        return len(self.items)

    def __setitem__(self, index: int, string: bytes) -> None:
        self.items[index] = string
        self._spans[index] = (
            ctypes.cast(ctypes.c_char_p(string), ctypes.c_void_p).value,
            len(string),
        )

    def append(self, string: bytes) -> None:
        """Adds a string at the end."""
        if len(self.items) == len(self._spans):
            self._spans = np.resize(self._spans, 2 * len(self._spans) + 16)
        self.items.append(string)
        self[len(self.items) - 1] = string
        self._table[0] = self._spans.ctypes.data, len(self.items), 0


def packed(strings: Sequence[bytes]) -> bytes:
    """A table for another process: a count, spans from the table's own start, and the strings."""
    spans = np.zeros(len(strings), layout.SPAN)
    spans["size"] = [len(string) for string in strings]
    spans["offset"] = 8 + spans.nbytes + np.cumsum(spans["size"]) - spans["size"]
    return b"".join((len(strings).to_bytes(8, "little"), spans.tobytes(), *strings))


class Batch:
    """The inputs written so far into an arena, and the runs that point at them."""

    def __init__(self, runs: Records, arena: Arena, longest: int) -> None:
        self.runs = runs
        self.arena = arena
        self.count = 0
        self._offsets, self._sizes = runs["input_offset"], runs["input_size"]
        self._full = min(CACHED_BYTES, len(arena) - longest)
        if self._full < 0:
            raise ValueError("the arena is smaller than the longest input")
        columns = self._offsets.ctypes.data, self._sizes.ctypes.data, runs.strides[0]
        self._output = np.array([(arena.ctypes.data, 0, self._full, *columns, 0)], layout.OUTPUT)
        self._used = self._output["used"]
        self.address = self._output.ctypes.data

    @property
    def room(self) -> int:
        """Negative once the batch is full; until then the longest input still fits."""
        return self._full - int(self._used[0])

    def clear(self) -> None:
        """Begins the next batch."""
        self.count = self._used[0] = self._output["count"] = 0

    def extend(self, inputs: Sequence[bytes]) -> None:
        """Adds inputs, of which all but the last must fit in `room`."""
        sizes = np.array([len(data) for data in inputs], np.int64)
        joined = np.frombuffer(b"".join(inputs), np.uint8)
        used, start = int(self._used[0]), self.count
        self.count = self._output["count"] = start + len(inputs)
        self.arena[used : used + len(joined)] = joined
        self._offsets[start : self.count] = used + np.cumsum(sizes) - sizes
        self._sizes[start : self.count] = sizes
        self._used[0] = used + len(joined)


class Havoc:
    """Makes mutants by stacks of random changes."""

    def __init__(self, dictionary: Iterable[bytes], constants: Iterable[bytes]) -> None:
        self._tables = np.zeros((layout.TABLES, 1), layout.TABLE)
        self._tables_address = self._tables.ctypes.data
        self.donors = Strings(self._tables[layout.DONORS], ())
        self.dictionary = Strings(self._tables[layout.DICTIONARY], dictionary)
        self.constants = Strings(self._tables[layout.CONSTANTS], constants)
        self.operands = Strings(self._tables[layout.OPERANDS], ())
        self._havoc = ctypes.CDLL(str(build_library(MUTATORS))).muzz_havoc
        word = ctypes.c_int64
        self._havoc.argtypes = (word, word, word, ctypes.c_char_p, word, word, word)
        self._havoc.restype = word

    def mutate(self, batch: Batch, parent: bytes, capacity: int, count: int, seed: int) -> None:
        """Adds `count` mutants of at most `capacity` bytes, or as many as there is room for."""
        batch.count = self._havoc(
            batch.address, self._tables_address, seed, parent, len(parent), max(1, capacity), count
        )
