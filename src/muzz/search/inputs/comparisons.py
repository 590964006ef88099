"""Input-to-state replacement: finds one operand of a comparison in the input, and writes the other.

A log offers far more replacements than are worth running, so each goal gets a rank, and low ranks
go first. A rank grows with how often the comparison has been tried, and sharply once some input
has given the comparison the wanted outcome.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product
from operator import itemgetter

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import Operands
from muzz.search.inputs import edits
from muzz.search.inputs.edits import OPERAND_BYTES, Column, Edit, Goals, Ranked

_SLOTS = 1 << 16
"""Comparisons are known by the low bits of their ids. A collision only changes a rank."""
_SOLVED = 16
"""Multiplies the rank of an outcome that some input has had, as it seldom leads anywhere new."""
_HOPELESS = 4096
"""An edit with worse odds than 1 in so many is no better than havoc."""
# These two bound the time that Python spends on one log.
_MOST_GOALS = 2048
_MOST_STRINGS = 1024
_PARTNERS = {2: 8, 3: 3, 4: 1}
"""For so many comparisons at once, how many of the edits for each are combined."""
_REACH = 64
"""Edits are combined only within so many bytes, as the fields of one header are."""


class Solver:
    """Turns logs into edits, and remembers across inputs which comparisons still resist."""

    def __init__(self, constants: Iterable[bytes], max_length: int) -> None:
        self._max_length = max_length
        self._long = {c[:OPERAND_BYTES]: c for c in constants if len(c) > OPERAND_BYTES}
        self._outcomes = np.zeros((_SLOTS, 3), np.bool_)
        """Whether the left operand has been less than, equal to, greater than the right."""
        self._attempts = np.zeros(_SLOTS, np.float64)
        self._matched: set[bytes] = set()
        self._avoided: set[tuple[int, bytes]] = set()

    def note(self, data: bytes, log: Records) -> list[bytes]:
        """Records a run's outcomes. Returns the strings that were looked for and not found."""
        left, right, _, slot = _integers(log)
        outcome, certain = _outcomes(left, right)
        self._outcomes[slot[certain], 1 + outcome[certain]] = True
        tokens = []
        for _, _, seen, wanted in _strings(log):
            if seen == wanted and len(self._matched) < _SLOTS:
                self._matched.add(wanted)
            elif len(wanted) > 1 and seen[:4] in data and wanted[:4] not in data:
                tokens.append(self._long.get(wanted, wanted))
        return tokens

    def avoid(self, edit: Edit) -> None:
        """The edit led to a time or memory limit, as it would in most inputs."""
        if edit.put:
            self._avoided.add((edit.offset, edit.put[:4]))

    def allows(self, edit: Edit) -> bool:
        """Whether it is unlike those to avoid."""
        return (edit.offset, edit.put[:4]) not in self._avoided

    def edits(self, data: bytes, log: Records, most: int, rng: np.random.Generator) -> list[Edit]:
        """The `most` likeliest edits for the input that gave `log`, and some combinations."""
        goals, size = self._goals(log), len(data)
        best = Goals(*(column[: 1 + most // 8] for column in goals))
        matches = edits.match_fields(data, goals, rng)
        ranked = heapq.merge(
            sorted(self._string_edits(data, log)),
            edits.size_edits(size, goals, self._max_length, 1 + most // 4),
            edits.decimal_edits(data, goals, most),
            edits.field_edits(matches, 2 * most),
            edits.length_edits(size, matches, 1 + most // 4),
            edits.character_edits(data, best),
            edits.byte_edits(data, best),
            key=itemgetter(0),
        )
        room = max(0, self._max_length - size)
        chosen: dict[Edit, int] = {}
        for rank, slot, edit in ranked:
            if len(chosen) == most or rank > _HOPELESS:
                break
            if edit.growth(size) <= room and self.allows(edit):
                chosen.setdefault(edit, slot)
        self._attempts[list(set(chosen.values()))] += 1
        return [*chosen, *islice(_joint_edits(data, chosen), most // 4)]

    def _goals(self, log: Records) -> Goals:
        """In order of rank."""
        left, right, width, slot = _integers(log)
        outcome, certain = _outcomes(left, right)
        tried = 1 + self._attempts[slot]
        parts = []
        # Compilers put a constant on the right, so the left operand more often is the input's.
        for seen, other, side, factor in ((left, right, 1, 1), (right, left, -1, 3)):
            for step in (0, 1, -1):
                known = self._outcomes[slot, 1 + side * step]
                rank = tried * np.where(known, _SOLVED, 1) * factor * (1 + abs(step) / 2)
                goals = Goals(seen, other + step, width, slot, rank)
                parts.append(goals.take(~certain | (outcome != side * step)))
        goals = Goals(*map(np.concatenate, zip(*parts, strict=True)))
        return goals.take(np.argsort(goals.rank, kind="stable")[:_MOST_GOALS])

    def _string_edits(self, data: bytes, log: Records) -> Iterator[Ranked]:
        folded = data.lower()
        for slot, kind, seen, wanted in _strings(log):
            if wanted and seen != wanted:
                rank = (1 + self._attempts[slot] / 4) * (4 if wanted in self._matched else 0.5)
                wanted = self._long.get(wanted, wanted)
                for factor, edit in edits.string_edits(
                    folded, seen, wanted, kind == Operands.STRINGS
                ):
                    yield rank * factor, slot, edit


def turning_points(before: Records, after: Records) -> Records:
    """The last few comparisons of `after` that had other operands `before`, until the logs part."""
    size = min(len(before), len(after))
    shared = int(np.append(before["id"][:size] != after["id"][:size], True).argmax())
    before, after = before[:shared], after[:shared]
    changed = np.zeros(shared, np.bool_)
    for side in ("left", "right"):
        used = np.arange(OPERAND_BYTES) < after[f"{side}_size"][:, None]
        changed |= ((before[side] != after[side]) & used).any(1)
    last: Records = after[changed][-max(_PARTNERS) :]
    return last


def _joint_edits(data: bytes, chosen: dict[Edit, int]) -> Iterator[Edit]:
    """Edits for neighbouring comparisons at once, likeliest first.

    A compiler folds `a == 1 && b == 2` into one branch, so neither half alone reaches new code.
    """
    earlier: dict[int, list[Edit]] = defaultdict(list)
    for edit, slot in chosen.items():
        if edit.grow or edit.cut != len(edit.put) or edit.offset + edit.cut > len(data):
            continue
        alone = not earlier[slot - 1] and not earlier[slot + 1]
        for span, partners in () if alone else _PARTNERS.items():
            for first in range(slot - span + 1, slot + 1) if len(earlier[slot]) < partners else ():
                others = [each for each in range(first, first + span) if each != slot]
                for parts in product(*(earlier[each][:partners] for each in others)):
                    yield from _joined(data, [edit, *parts])
        earlier[slot].append(edit)


def _joined(data: bytes, parts: list[Edit]) -> Iterator[Edit]:
    """One edit that makes them all, unless they overlap or lie far apart."""
    parts = sorted(parts)
    start, put = parts[0].offset, b""
    for part in parts:
        if not start + len(put) <= part.offset <= start + _REACH:
            return
        put += data[start + len(put) : part.offset] + part.put
    yield Edit(start, len(put), put)


def _integers(log: Records) -> tuple[Column, Column, Column, Column]:
    """The sign-extended operands of integer comparisons, their widths, and their slots."""
    which = (
        (log["operands"] == Operands.INTEGERS) & (log["left_size"] >= 1) & (log["left_size"] <= 8)
    )
    width = log["left_size"][which].astype(np.int64)
    spare = 64 - 8 * width
    left, right = (log[side][which, :8].copy().view(np.int64)[:, 0] for side in ("left", "right"))
    return left << spare >> spare, right << spare >> spare, width, log["id"][which] % _SLOTS


def _outcomes(left: Column, right: Column) -> tuple[Column, Column]:
    """-1, 0 or 1, and whether that holds for a signed and an unsigned comparison alike."""
    return (left > right).astype(np.int64) - (left < right), (left < 0) == (right < 0)


def _strings(log: Records) -> Iterator[tuple[int, int, bytes, bytes]]:
    """The slot, kind and operands of each comparison of memory, both ways round."""
    for entry in log[log["operands"] != Operands.INTEGERS][:_MOST_STRINGS]:
        left = entry["left"][: entry["left_size"]].tobytes()
        right = entry["right"][: entry["right_size"]].tobytes()
        slot, kind = int(entry["id"]) % _SLOTS, int(entry["operands"])
        yield slot, kind, left, right
        yield slot, kind, right, left
