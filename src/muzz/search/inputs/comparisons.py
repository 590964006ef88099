"""Input-to-state replacement: finds one operand of a comparison in the input, and writes the other.

A log offers far more replacements than are worth running, so each gets a rank, and low ranks go
first. A rank grows with the number of places that match, with how often the comparison has been
attacked, and sharply once some input has given the comparison the wanted outcome.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Records

_Array = npt.NDArray[Any]

_SLOTS = 1 << 16
_STRING = 2
_OPERAND_BYTES = 32
_HEAD, _TAIL = 8192, 1024
"""How much of a long input is searched for integers."""
_PLACES = 12
"""The most places tried for one operand."""
_SOLVED = 16
_SLACK = 64
"""How far a field may be from the operand, as in `length + HEADER == size`."""
_NUMBER = re.compile(rb"-?\d{1,18}")


class Edit(NamedTuple):
    """Puts `put` in place of `cut` bytes, after adding `grow` bytes at `end` or removing them."""

    offset: int
    cut: int
    put: bytes
    end: int = 0
    grow: int = 0

    def apply(self, data: bytes, rng: np.random.Generator) -> bytes:
        """The edited input. New bytes are random, so that the next log shows which are read."""
        if self.grow:
            added = rng.bytes(self.grow) if self.grow > 0 else b""
            data = data[: self.end + min(self.grow, 0)] + added + data[self.end :]
        return data[: self.offset] + self.put + data[self.offset + self.cut :]


_Ranked = tuple[float, int, Edit]
"""A rank, the comparison's slot, and the edit."""


class _Goals(NamedTuple):
    """Columns: make the operand that was `seen` be `wanted`. Both are sign-extended."""

    seen: _Array
    wanted: _Array
    width: _Array
    slot: _Array
    rank: _Array

    def take(self, which: _Array) -> "_Goals":
        return _Goals(*(column[which] for column in self))


class Solver:
    """Turns logs into edits, and remembers across inputs which comparisons still resist."""

    def __init__(self, constants: Iterable[bytes], max_length: int) -> None:
        self._max_length = max_length
        self._long = {c[:_OPERAND_BYTES]: c for c in constants if len(c) > _OPERAND_BYTES}
        self._outcomes = np.zeros((_SLOTS, 3), np.bool_)
        """Whether the left operand has been less than, equal to, greater than the right."""
        self._attacks = np.zeros(_SLOTS, np.float64)
        self._matched: set[bytes] = set()

    def note(self, data: bytes, log: Records) -> list[bytes]:
        """Records a run's outcomes. Returns the strings that were looked for and not found."""
        left, right, _, slot = _integers(log)
        self._outcomes[slot, 1 + (left > right) - (left < right)] = True
        tokens = []
        for _, _, seen, wanted in _strings(log):
            if seen == wanted and len(self._matched) < _SLOTS:
                self._matched.add(wanted)
            elif len(wanted) > 1 and seen[:4] in data and wanted[:4] not in data:
                tokens.append(self._long.get(wanted, wanted))
        return tokens

    def edits(self, data: bytes, log: Records, most: int, rng: np.random.Generator) -> list[Edit]:
        """The `most` likeliest edits for the input that gave `log`."""
        goals = self._goals(log)
        ranked = [
            *self._string_edits(data, log),
            *self._size_edits(len(data), goals, most // 4 + 1),
            *_decimal_edits(data, goals, most // 4 + 1),
            *self._field_edits(data, goals, most, rng),
        ]
        ranked.sort()
        chosen: dict[Edit, int] = {}
        for _, slot, edit in ranked:
            if len(chosen) == most:
                break
            growth = edit.grow + len(edit.put) - min(edit.cut, len(data) - edit.offset)
            if growth <= max(0, self._max_length - len(data)):
                chosen.setdefault(edit, slot)
        self._attacks[list(set(chosen.values()))] += 1
        return list(chosen)

    def _goals(self, log: Records) -> _Goals:
        left, right, width, slot = _integers(log)
        outcome = np.sign((left > right).astype(np.int8) - (left < right))
        parts = []
        # Compilers put a constant on the right, so the left operand more often is the input's.
        for seen, other, side, factor in ((left, right, 1, 1), (right, left, -1, 3)):
            for step in (0, 1, -1):
                known = self._outcomes[slot, 1 + side * step]
                rank = (1 + self._attacks[slot]) * np.where(known, _SOLVED, 1) * factor
                goals = _Goals(seen, other + step, width, slot, rank * (1 + abs(step) / 2))
                parts.append(goals.take(outcome != side * step))
        goals = _Goals(*map(np.concatenate, zip(*parts, strict=True)))
        return goals.take(np.argsort(goals.rank, kind="stable")[:8192])

    def _field_edits(
        self, data: bytes, goals: _Goals, most: int, rng: np.random.Generator
    ) -> Iterator[_Ranked]:
        found = [
            matches
            for width in (8, 4, 3, 2, 1)
            if width <= len(data)
            for matches in _match_fields(data, goals, width, rng)
        ]
        if not found:
            return
        columns = [np.concatenate(column) for column in zip(*found, strict=True)]
        best = np.argsort(columns[0], kind="stable")[: 2 * most]
        rows = zip(*(column[best].tolist() for column in columns), strict=True)
        for rank, slot, offset, width, big_endian, old, new in rows:
            put = new.to_bytes(width, "big" if big_endian else "little")
            yield rank, slot, Edit(offset, width, put)
            # If the field is a length, the bytes that it counts must change with it.
            if old <= len(data) and new < old + 65536:
                end = min(len(data), offset + width + old)
                if end + new - old >= offset + width:
                    yield rank * 3, slot, Edit(offset, width, put, end, new - old)

    def _size_edits(self, size: int, goals: _Goals, most: int) -> Iterator[_Ranked]:
        """For an operand that may be the input's size, or what is left of it."""
        grow = goals.wanted - goals.seen
        counts = (goals.seen >= 0) & (goals.seen <= size + 8)
        addresses = (goals.seen > 1 << 32) & (goals.width == 8)
        fits = (grow >= -size) & (grow <= self._max_length - size)
        which = (counts | addresses) & fits
        goals, grow = goals.take(which), grow[which]
        distance = np.abs(size - goals.seen)
        rank = goals.rank * np.where(distance == 0, 0.5, np.where(distance <= 32, 4, 32))
        rank *= 1 + np.abs(grow) / 65536
        for index in np.argsort(rank, kind="stable")[:most].tolist():
            yield rank[index], goals.slot[index], Edit(0, 0, b"", size, int(grow[index]))

    def _string_edits(self, data: bytes, log: Records) -> Iterator[_Ranked]:
        folded = data.lower()
        for slot, kind, seen, wanted in _strings(log):
            if seen == wanted or not wanted:
                continue
            rank = (1 + self._attacks[slot] / 4) * (4 if wanted in self._matched else 0.5)
            wanted = self._long.get(wanted, wanted)
            places, length = _find_prefix(folded, seen.lower())
            rank *= len(places) * (1 if length == len(seen) else 4)
            for offset in places:
                yield rank, slot, Edit(offset, len(wanted), wanted)
                if kind == _STRING:
                    yield rank, slot, Edit(offset, length, wanted)
                    yield rank * 2, slot, Edit(offset, len(wanted) + 1, wanted + b"\0")
                    if length == _OPERAND_BYTES:
                        yield rank * 2, slot, Edit(offset, len(data), wanted)


def _integers(log: Records) -> tuple[_Array, _Array, _Array, _Array]:
    """The sign-extended operands of integer comparisons, their widths, and their slots."""
    which = (log["bytes"] == 0) & (log["left_size"] >= 1) & (log["left_size"] <= 8)
    width = log["left_size"][which].astype(np.int64)
    spare = 64 - 8 * width
    left, right = (log[side][which, :8].copy().view(np.int64)[:, 0] for side in ("left", "right"))
    return left << spare >> spare, right << spare >> spare, width, log["id"][which] % _SLOTS


def _strings(log: Records) -> Iterator[tuple[int, int, bytes, bytes]]:
    """The slot, kind and operands of each comparison of memory, both ways round."""
    for entry in log[log["bytes"] != 0][:1024]:
        left = entry["left"][: entry["left_size"]].tobytes()
        right = entry["right"][: entry["right_size"]].tobytes()
        slot, kind = int(entry["id"]) % _SLOTS, int(entry["bytes"])
        yield slot, kind, left, right
        yield slot, kind, right, left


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


def _decimal_edits(data: bytes, goals: _Goals, most: int) -> Iterator[_Ranked]:
    numbers: dict[int, list[tuple[int, int]]] = {}
    for match in _NUMBER.finditer(data, 0, _HEAD):
        numbers.setdefault(int(match[0]), []).append(match.span())
    # Parsing gives 0 where there are no digits, and they are missed most often near the end.
    gaps = range(len(data), -1, -1)[:_PLACES]
    for index in np.flatnonzero((goals.seen == 0) & (goals.wanted > 9))[: 1 + most // 64]:
        for start in gaps:
            edit = Edit(start, 0, b"%d" % goals.wanted[index])
            yield goals.rank[index] * len(gaps) * 8, goals.slot[index], edit
    for index in np.flatnonzero(np.isin(goals.seen, list(numbers)))[:most]:
        spans = numbers[int(goals.seen[index])][:_PLACES]
        rank = goals.rank[index] * len(spans) * 2
        wanted = int(goals.wanted[index])
        for value in sorted({wanted, wanted % (1 << 8 * int(goals.width[index]))}):
            for start, end in spans:
                yield rank, goals.slot[index], Edit(start, end - start, b"%d" % value)


def _match_fields(
    data: bytes, goals: _Goals, width: int, rng: np.random.Generator
) -> Iterator[tuple[_Array, ...]]:
    """For each byte order, columns of: rank, slot, offset, width, order, old and new value."""
    mask = np.uint64((1 << 8 * width) - 1)
    goals = goals.take(goals.width >= width)
    if width < 8:
        low, high = -(1 << 8 * width - 1), 1 << 8 * width
        least, greatest = np.minimum(goals.seen, goals.wanted), np.maximum(goals.seen, goals.wanted)
        goals = goals.take((least >= low) & (greatest < high))
    seen, wanted = goals.seen.view(np.uint64) & mask, goals.wanted.view(np.uint64)
    places = len(data) - width + 1
    offsets = np.r_[: min(places, _HEAD), max(_HEAD, places - _TAIL) : places]
    words = np.ndarray(places, np.uint64, data + bytes(8), strides=(1,))[offsets]
    # A narrow match, above all of a small number, is more often chance.
    doubt = goals.rank * np.where(seen < 256, 3, 1) * {8: 1, 4: 1, 3: 3, 2: 1.5, 1: 1.5}[width]

    for big_endian in range(1 + (width > 1)):
        fields = words.byteswap() >> np.uint64(64 - 8 * width) if big_endian else words & mask
        order = np.argsort(fields, kind="stable")
        fields = fields[order]
        first = fields.searchsorted(seen)
        count = fields.searchsorted(seen, "right") - first
        near = (count == 0) & (seen >= 4096) & (seen <= mask - np.uint64(_SLACK))
        first[near] = fields.searchsorted(seen[near] - np.uint64(_SLACK))
        count[near] = fields.searchsorted(seen[near] + np.uint64(_SLACK), "right") - first[near]

        tried = np.minimum(count, _PLACES)
        goal = np.repeat(np.arange(len(count)), tried)
        nth = np.arange(len(goal)) - np.repeat(np.cumsum(tried) - tried, tried)
        if len(goal):
            match = first[goal] + (nth + rng.integers(1 << 16)) % count[goal]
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
