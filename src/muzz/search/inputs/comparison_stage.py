"""The comparison stage: solving an entry's comparisons, trimming it and colouring it.

Colouring, as in Redqueen, puts random bytes wherever the path allows, so that an operand is found
in one place of the input and not in many.

A stage is a generator. It yields the inputs of one round, which are run under the entry's own
plan, and is sent their results. A run that reaches a time or memory limit ends its round.
"""

import string
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Records
from muzz.runtime.protocol import News, Outcome
from muzz.search.corpus import Entry
from muzz.search.inputs.comparisons import Solver, turning_points
from muzz.search.inputs.edits import Edit

Round = Iterable[bytes]
ComparisonStage = Generator[Round, Records, None]
_Bytes = npt.NDArray[np.uint8]
_Mask = npt.NDArray[np.bool_]

_STEP_COST = 25_000_000
"""What each of a stage's steps may spend: about one full batch of havoc."""
_MOST_REPAIRS = 32
"""Of one broken comparison. Its stored value is mostly found in one place."""

_TEXT = list(string.printable.encode())
_TEXT_CLASSES = [
    each.encode() for each in (string.digits, string.ascii_uppercase, string.ascii_lowercase)
]


def replace(
    entry: Entry,
    data: bytes,
    log: Records,
    solver: Solver,
    learn: Callable[[bytes], None],
    rng: np.random.Generator,
) -> Generator[Round, Records, list[Edit]]:
    """Tries the solver's edits of `data`. What reaches new code is a token worth learning.

    Returns the edits in place after which the run only took a shorter way, the likeliest first.
    """
    spoiling: list[Edit] = []
    edits = solver.edits(data, log, _affordable(entry, 32, 512), rng)
    while edits:
        results = yield (edit.apply(data, rng) for edit in edits)
        for index in np.flatnonzero(results["news"] & int(News.EDGE)).tolist():
            if edits[index].put:
                learn(edits[index].put)
        if results["outcome"][-1] >= Outcome.TIMEOUT:
            solver.avoid(edits[len(results) - 1])
        sooner = (results["news"] == 0) & (results["path"] != entry.path)
        sooner &= (results["cost"] <= entry.cost) & (results["outcome"] <= Outcome.REJECTED)
        spoiling += (edits[index] for index in np.flatnonzero(sooner).tolist())
        edits = list(filter(solver.allows, edits[len(results) :]))
    return [edit for edit in spoiling if edit.put and not edit.growth(len(data))]


def repairs(
    edited: bytes,
    edit: Edit,
    logs: tuple[Records, Records],
    solver: Solver,
    rng: np.random.Generator,
) -> list[bytes]:
    """Inputs that keep `edit`, and may restore a checksum or a keyword that it broke.

    The `logs` are those from before and after the edit.
    """
    broken, kept = turning_points(*logs), slice(edit.offset, edit.offset + len(edit.put))
    mends = solver.edits(edited, broken, _MOST_REPAIRS, rng) if len(broken) else []
    mended = (each.apply(edited, rng) for each in mends)
    return [data for data in mended if data[kept] == edit.put]


def trim(entry: Entry) -> ComparisonStage:
    """Cuts out what makes no difference to the path."""
    array = np.frombuffer(entry.data, np.uint8)
    if len(array) <= 4:
        return
    (usual,) = yield [entry.data]
    # If the path needed a schedule that the plan no longer gives, no run can vouch for a cut.
    if usual["path"] == entry.path:
        cut = yield from _largest_change(entry, len(array), lambda m: array[~m].tobytes(), usual)
        if cut.any():
            entry.trimmed = array[~cut].tobytes()


def colour(entry: Entry, rng: np.random.Generator) -> Generator[Round, Records, bytes]:
    """The input with as much noise as its path allows, so that an operand matches in one place."""
    array = np.frombuffer(entry.trimmed or entry.data, np.uint8)
    noise = np.frombuffer(rng.bytes(len(array)), np.uint8)
    if entry.colourings % 2 and _is_text(array):
        noise = _as_text(array, noise)

    def coloured(mask: _Mask) -> bytes:
        return np.where(mask, noise, array).tobytes()

    (usual,) = yield [array.tobytes()]
    return coloured((yield from _largest_change(entry, len(array), coloured, usual)))


def _affordable(entry: Entry, least: int, most: int) -> int:
    return min(most, max(least, _STEP_COST // entry.mutant_cost))


def _largest_change(
    entry: Entry, size: int, change: Callable[[_Mask], bytes], usual: Any
) -> Generator[Round, Records, _Mask]:
    """Finds bytes that can all be changed together with a result like `usual`, in few rounds.

    Each block is tried alone. Those that pass are then tried together, and the others are split.
    """
    accepted = np.zeros(size, np.bool_)
    budget = _affordable(entry, 16, 128)

    def is_usual(results: Records, count: int) -> _Mask:
        same = (results["path"] == usual["path"]) & (results["outcome"] == usual["outcome"])
        same &= results["threads"] >= usual["threads"]
        return np.concatenate([same, np.zeros(count - len(same), np.bool_)])

    def including(blocks: list[range]) -> _Mask:
        mask = accepted.copy()
        for block in blocks:
            mask[block.start : block.stop] = True
        return mask

    blocks = _split(range(size))
    while blocks and budget > 0:
        blocks = blocks[:budget]
        alone = is_usual((yield (change(including([block])) for block in blocks)), len(blocks))
        passed = [block for block, usual in zip(blocks, alone, strict=True) if usual]
        budget -= len(blocks) + max(0, len(passed) - 1)
        if len(passed) > 1:
            counts = range(2, len(passed) + 1)
            results = yield (change(including(passed[:count])) for count in counts)
            together = is_usual(results, len(counts))
            passed = passed[: 2 + int(np.flatnonzero(together).max(initial=-1))]
        accepted = including(passed)
        failed = [block for block in blocks if len(block) > 1 and not accepted[block.start]]
        blocks = [part for block in failed for part in _split(block)]
    return accepted


def _split(block: range) -> list[range]:
    """Up to four parts with a power of two as their size, last first: a tail goes most easily."""
    size = 1 << max(0, (len(block) - 1).bit_length() - 2)
    return [block[start : start + size] for start in range(0, len(block), size)][::-1]


def _is_text(array: _Bytes) -> bool:
    counts = np.bincount(array, minlength=256)
    return bool(counts[_TEXT].sum() > 0.9 * len(array) and np.count_nonzero(counts) > 3)


def _as_text(text: _Bytes, random: _Bytes) -> _Bytes:
    """Noise in which digits stay digits, letters stay letters, and the rest stays put."""
    noise = text.copy()
    for members in _TEXT_CLASSES:
        which = (text >= members[0]) & (text <= members[-1])
        noise[which] = members[0] + random[which] % len(members)
    return noise
