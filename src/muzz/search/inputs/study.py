"""What is done once for an entry, beside havoc: solving its comparisons and trimming it.

A study is a generator. It yields the inputs of one round, which are run under the entry's own
plan, and is sent their results.
"""

from collections.abc import Callable, Generator, Iterable

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Records
from muzz.search.corpus import Entry
from muzz.search.inputs.comparisons import Solver

Round = Iterable[bytes]
Study = Generator[Round, Records, None]
_Mask = npt.NDArray[np.bool_]

_STEP_COST = 25_000_000
"""What each of a study's steps may spend, within the bounds that the step sets on its runs."""

_TEXT_CLASSES = (b"0123456789", bytes(range(65, 91)), bytes(range(97, 123)))


def study(
    entry: Entry,
    log: Records | None,
    trace: Callable[[Entry, bytes], Records | None],
    solver: Solver,
    rng: np.random.Generator,
) -> Study:
    """Replaces operands, trims, and then replaces operands in a coloured copy of the input.

    Where an input repeats itself an operand matches in many places. Colouring fills it with as
    much noise as its path allows, after which the operand matches in one.
    """
    affordable = _STEP_COST // entry.mutant_cost

    def replace(data: bytes, log: Records | None) -> Study:
        if log is not None:
            edits = solver.edits(data, log, min(512, max(32, affordable)), rng)
            yield (edit.apply(data, rng) for edit in edits)

    yield from replace(entry.data, log)
    (usual,) = yield [entry.data]

    def is_usual(results: Records) -> _Mask:
        same = (results["path"] == usual["path"]) & (results["outcome"] == usual["outcome"])
        return np.asarray(same & (results["threads"] >= usual["threads"]))

    budget = min(256, max(16, affordable))
    array = np.frombuffer(entry.data, np.uint8)
    # If the path needed a schedule that the plan no longer gives, no run can vouch for a cut.
    if usual["path"] == entry.path and len(array) > 4:
        cut = yield from _largest_change(
            len(array), lambda m: array[~m].tobytes(), is_usual, budget
        )
        if cut.any():
            array = array[~cut]
            entry.trimmed = array.tobytes()

    if log is not None and entry.favoured:
        noise = _noise(array, rng)

        def coloured(mask: _Mask) -> bytes:
            return np.where(mask, noise, array).tobytes()

        mask = yield from _largest_change(len(array), coloured, is_usual, budget)
        if mask.any() or entry.trimmed:
            yield from replace(data := coloured(mask), trace(entry, data))


def _largest_change(
    size: int, change: Callable[[_Mask], bytes], is_usual: Callable[[Records], _Mask], budget: int
) -> Generator[Round, Records, _Mask]:
    """Finds bytes that can all be changed together, in about `budget` runs and few rounds.

    Each block is tried alone. Those that pass are then tried together, and the others are split.
    """
    accepted = np.zeros(size, np.bool_)

    def including(blocks: list[range]) -> _Mask:
        mask = accepted.copy()
        for block in blocks:
            mask[block.start : block.stop] = True
        return mask

    blocks = _split(range(size))
    while blocks and budget > 0:
        blocks = blocks[:budget]
        alone = is_usual((yield (change(including([block])) for block in blocks)))
        passed = [block for block, usual in zip(blocks, alone, strict=True) if usual]
        budget -= len(blocks) + max(0, len(passed) - 1)
        if len(passed) > 1:
            counts = range(2, len(passed) + 1)
            together = is_usual((yield (change(including(passed[:count])) for count in counts)))
            passed = passed[: 2 + int(np.flatnonzero(together).max(initial=-1))]
        accepted = including(passed)
        failed = [block for block in blocks if len(block) > 1 and not accepted[block.start]]
        blocks = [part for block in failed for part in _split(block)]
    return accepted


def _split(block: range) -> list[range]:
    """Up to four parts with a power of two as their size, last first: a tail goes most easily."""
    size = 1 << max(0, (len(block) - 1).bit_length() - 2)
    return [block[start : start + size] for start in range(0, len(block), size)][::-1]


def _noise(array: npt.NDArray[np.uint8], rng: np.random.Generator) -> npt.NDArray[np.uint8]:
    """Other bytes. In text, digits stay digits, letters stay letters, and the rest stays put."""
    random = np.frombuffer(rng.bytes(len(array)), np.uint8)
    if np.count_nonzero((array >= 9) & (array < 127)) < 0.9 * len(array):
        return random
    noise = array.copy()
    for members in _TEXT_CLASSES:
        which = (array >= members[0]) & (array <= members[-1])
        noise[which] = members[0] + random[which] % len(members)
    return noise
