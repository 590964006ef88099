"""Ways to make a comparison's operand take another value, by finding it in the input.

Each yields its edits in order of rank. A rank is roughly the odds against the edit: it is the rank
of the goal, times the number of places that match as well.
"""

import heapq
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Column = npt.NDArray[Any]

OPERAND_BYTES = 32
"""The log holds no more of a string than this."""

_HEAD, _TAIL = 8192, 1024
"""How much of a long input is searched for integers, which mostly lie in headers and trailers."""
_PLACES = 12
"""The most places tried for one operand. If more match, colouring is the better remedy."""
_SLACK = 64
"""How far a field may be from the operand, as in `length + HEADER == size`."""
_SHORT = 64
"""Trying every byte for an operand takes a run each, so only so many are tried."""
_NUMBER = re.compile(rb"-?\d{1,18}")
_DOUBT = {8: 1, 4: 1, 3: 3, 2: 1.5, 1: 1.5}
"""For each width of field, how much likelier a match is to be chance. 3 bytes are a rare width."""


class Edit(NamedTuple):
    """Puts `put` in place of `cut` bytes, after adding `grow` bytes at `end` or removing them."""

    offset: int
    cut: int
    put: bytes
    end: int = 0
    grow: int = 0

    def growth(self, size: int) -> int:
        """How much longer it makes an input of `size` bytes."""
        return self.grow + len(self.put) - min(self.cut, size - self.offset)

    def apply(self, data: bytes, rng: np.random.Generator) -> bytes:
        """The edited input. New bytes are random, so that the next log shows which are read."""
        offset, cut, put, end, grow = self
        if grow:
            added = rng.bit_generator.random_raw(max(0, grow + 7) // 8).tobytes()[: max(0, grow)]
            data = data[: end + min(grow, 0)] + added + data[end:]
        return data[:offset] + put + data[offset + cut :]


Ranked = tuple[float, int, Edit]
"""A rank, the comparison's slot, and the edit."""


class Goals(NamedTuple):
    """Columns: make the integer that was `seen` be `wanted`. Both are sign-extended."""

    seen: Column
    wanted: Column
    width: Column
    slot: Column
    rank: Column

    def take(self, which: Column) -> "Goals":
        """Some of the rows."""
        return Goals(*(column[which] for column in self))


def _by_rank(*columns: Column, most: int) -> Iterator[tuple[Any, ...]]:
    best = np.argsort(columns[0], kind="stable")[:most]
    return zip(*(column[best].tolist() for column in columns), strict=True)


def match_fields(data: bytes, goals: Goals, rng: np.random.Generator) -> list[Column]:
    """Columns of: rank, slot, offset, width, whether big-endian, old value and new value."""
    found = [
        matches
        for width in _DOUBT
        if width <= len(data)
        for matches in _match_width(data, goals, width, rng)
    ]
    columns = zip(*found, strict=True) if found else [[np.zeros(0, np.int64)]] * 7
    return [np.concatenate(column) for column in columns]


def field_edits(matches: list[Column], most: int) -> Iterator[Ranked]:
    """Writes the wanted value over a field that holds the seen one."""
    for rank, slot, offset, width, big_endian, _, new in _by_rank(*matches, most=most):
        yield (
            rank,
            slot,
            Edit(offset, width, new.to_bytes(width, "big" if big_endian else "little")),
        )


def length_edits(size: int, matches: list[Column], most: int) -> Iterator[Ranked]:
    """The same for a field that may be a length: the bytes that it counts change with it."""
    *_, olds, news = matches
    plausible = (olds <= size) & (news < olds + 65536)
    rows = _by_rank(*(column[plausible] for column in matches), most=most)
    for rank, slot, offset, width, big_endian, old, new in rows:
        end = min(size, offset + width + old)
        if end + new - old >= offset + width:
            put = new.to_bytes(width, "big" if big_endian else "little")
            yield rank * 3, slot, Edit(offset, width, put, end, new - old)


def size_edits(size: int, goals: Goals, max_length: int, most: int) -> Iterator[Ranked]:
    """For an operand that may be the input's size, what is left of it, or a pointer into it."""
    grow = goals.wanted - goals.seen
    counts = (goals.seen >= 0) & (goals.seen <= size + 8)
    addresses = (goals.seen > 1 << 32) & (goals.width == 8)
    which = (counts | addresses) & (grow >= -size) & (grow <= max_length - size)
    goals, grow = goals.take(which), grow[which]
    distance = np.abs(size - goals.seen)
    ranks = goals.rank * np.where(distance == 0, 0.5, np.where(distance <= 32, 4, 32))
    for rank, slot, change in _by_rank(ranks * (1 + abs(grow) / 4096), goals.slot, grow, most=most):
        yield rank, slot, Edit(0, 0, b"", size, change)


def character_edits(data: bytes, goals: Goals) -> list[Ranked]:
    """For an operand like `byte - 'a'`. A check of a range may count from either of its ends."""
    ranked = []
    for seen, wanted, _, slot, rank in _near_bytes(goals):
        origins = (0, min(0, wanted))
        for old in {(seen - origin + first) % 256 for first in b"01aA" for origin in origins}:
            places, _ = _find_prefix(data, bytes([old])) if old else ([], 0)
            put = bytes([(old + wanted - seen) % 256])
            ranked += [(rank * 4 * len(places), slot, Edit(offset, 1, put)) for offset in places]
    return sorted(ranked)


def byte_edits(data: bytes, goals: Goals) -> Iterator[Ranked]:
    """For a byte plus, or exclusive-or, anything. It could be any of a short input, or its NUL."""
    padded = data[:_SHORT] + b"\0" * (len(data) < _SHORT)

    def by(combine: Callable[[int, int, int], int], doubt: int) -> Iterator[Ranked]:
        for seen, wanted, _, slot, rank in _near_bytes(goals):
            for offset in reversed(range(len(padded))):
                put = bytes([combine(padded[offset], seen, wanted) % 256])
                yield rank * doubt * (len(data) + 1), slot, Edit(offset, 1, put)

    sums = by(lambda byte, seen, wanted: byte + wanted - seen, 2)
    return heapq.merge(sums, by(lambda byte, seen, wanted: byte ^ wanted ^ seen, 8))


def _near_bytes(goals: Goals) -> Iterator[tuple[Any, ...]]:
    near = (abs(goals.wanted - goals.seen) < 256) & (abs(goals.seen) < 512) & (goals.width <= 4)
    return zip(*(column.tolist() for column in goals.take(near)), strict=True)


def decimal_edits(data: bytes, goals: Goals, most: int) -> list[Ranked]:
    """For a number that the program has parsed."""
    numbers: dict[int, list[tuple[int, int]]] = {}
    for match in _NUMBER.finditer(data, 0, _HEAD):
        numbers.setdefault(int(match[0]), []).append(match.span())
    # Parsing gives 0 where there are no digits, and they are missed most often near the end.
    gaps = [(offset, offset) for offset in range(len(data), -1, -1)[:_PLACES]]
    written = goals.take(np.flatnonzero(np.isin(goals.seen, list(numbers)))[: 1 + most // 8])
    missing = goals.take(np.flatnonzero((goals.seen == 0) & (goals.wanted > 9))[: 1 + most // 32])
    ranked = []
    for some, factor in ((written, 2), (missing, 4)):
        for seen, wanted, width, slot, rank in zip(*(each.tolist() for each in some), strict=True):
            spans = gaps if some is missing else numbers[seen][:_PLACES]
            ranked += [
                (rank * len(spans) * factor, slot, Edit(start, end - start, b"%d" % value))
                for value in {wanted, wanted % 256**width}
                for start, end in spans
            ]
    return sorted(ranked)


def string_edits(
    folded: bytes, seen: bytes, wanted: bytes, is_text: bool
) -> Iterator[tuple[float, Edit]]:
    """For one comparison of memory, with ranks in no order. `folded` is the input in lower case."""
    places, length = _find_prefix(folded, seen.lower())
    rank = len(places) * (1 if length == len(seen) else 4)
    for offset in places:
        yield rank, Edit(offset, len(wanted), wanted)
        if is_text:
            yield rank, Edit(offset, length, wanted)
            yield rank * 2, Edit(offset, len(wanted) + 1, wanted + b"\0")
            if length == OPERAND_BYTES:
                yield rank * 2, Edit(offset, len(folded), wanted)
    # What was seen may be needed too, as an earlier command or word.
    if places:
        for separator in (b"\n", b" "):
            yield rank * 4, Edit(len(folded), 0, separator + wanted)


def _find_prefix(data: bytes, operand: bytes) -> tuple[list[int], int]:
    """Where `operand` or a beginning of it occurs, and how much of it."""
    # A buffer is often longer than the input that was copied into it.
    operand = operand if operand in data else operand.rstrip(b"\0")
    if not operand:
        return [len(data), 0], 0
    for length in (len(operand), 8, 4, 2):
        places: list[int] = []
        start = -1
        while len(places) < _PLACES and (start := data.find(operand[:length], start + 1)) >= 0:
            places.append(start)
        if places:
            return places, min(length, len(operand))
    return [], 0


def _match_width(
    data: bytes, goals: Goals, width: int, rng: np.random.Generator
) -> Iterator[tuple[Column, ...]]:
    mask = np.uint64(256**width - 1)
    fits = goals.width >= width
    if width < 8:
        fits &= np.minimum(goals.seen, goals.wanted) >= -(256**width // 2)
        fits &= np.maximum(goals.seen, goals.wanted) < 256**width
    goals = goals.take(fits)
    seen, wanted = goals.seen.view(np.uint64) & mask, goals.wanted.view(np.uint64)
    places = len(data) - width + 1
    head, tail = np.arange(min(places, _HEAD)), np.arange(max(_HEAD, places - _TAIL), places)
    offsets = np.concatenate([head, tail])
    words = np.ndarray(places, np.uint64, data + bytes(8), strides=(1,))[offsets]
    # A narrow match, above all of a small number, is more often chance.
    doubt = goals.rank * np.where(seen < 256, 3, 1) * _DOUBT[width]

    for big_endian in range(1 + (width > 1)):
        fields = words.byteswap() >> np.uint64(64 - 8 * width) if big_endian else words & mask
        order = np.argsort(fields.astype(np.min_scalar_type(mask)), kind="stable")
        fields = fields[order]
        first = fields.searchsorted(seen)
        count = fields.searchsorted(seen, "right") - first
        near = (count == 0) & (seen >= 4096) & (seen <= mask - np.uint64(_SLACK))
        first[near] = fields.searchsorted(seen[near] - np.uint64(_SLACK))
        count[near] = fields.searchsorted(seen[near] + np.uint64(_SLACK), "right") - first[near]

        tried = np.minimum(count, _PLACES)
        goal = np.repeat(np.arange(len(count)), tried)
        if len(goal):
            # Consecutive numbers pick distinct places, from a random one on.
            match = first[goal] + (np.arange(len(goal)) + rng.integers(1 << 16)) % count[goal]
            old = fields[match]
            yield (
                (doubt * count * np.where(near, 2 if width > 3 else 16, 1))[goal],
                goals.slot[goal],
                offsets[order[match]],
                np.full(len(goal), width),
                np.full(len(goal), big_endian),
                old,
                (wanted[goal] + old - seen[goal]) & mask,
            )
