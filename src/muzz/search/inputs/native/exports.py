"""Havoc, a stack of random operators, and the library's two entry points."""

from collections.abc import Callable

import numpy as np

from muzz.search.compiled.machine import array_at, compiled, copy, inlined, stack_space
from muzz.search.inputs.layout import DICTIONARY, MUTANT, OUTPUT, TABLE, TABLES
from muzz.search.inputs.native.editing import Mutant, below, block_size, contents, randomise
from muzz.search.inputs.native.operators import OPERATORS

_LOTS = np.repeat(np.arange(len(OPERATORS)), [weight for _, weight in OPERATORS])
"""Each operator's number, as many times as its weight."""
_MUTANT_WORDS = MUTANT.itemsize // 8
_TABLES_WORDS = TABLES * TABLE.itemsize // 8


def _dispatcher(first: int) -> Callable[[Mutant, int], bool]:
    """A function that applies an operator by its number, from `first` on.

    The optimiser turns the chain of tests into one jump through a table.
    """
    operator = compiled(OPERATORS[first][0])
    later = _dispatcher(first + 1) if first + 1 < len(OPERATORS) else _apply_none

    def apply(mutant: Mutant, number: int) -> bool:
        return operator(mutant) if number == first else later(mutant, number)

    return inlined(apply)


@inlined
def _apply_none(mutant: Mutant, number: int) -> bool:
    return False


_apply = _dispatcher(0)


@compiled
def _havoc(mutant: Mutant) -> None:
    # Many changes at once would leave nothing of a short input.
    depths = 2 if mutant.size < 16 else 3 if mutant.size < 64 else 4 if mutant.size < 1024 else 5
    left = 1 << below(mutant, depths)
    while left:
        if mutant.size == 0:
            mutant.size = block_size(mutant, mutant.capacity)
            randomise(mutant, contents(mutant)[: mutant.size])
            left -= 1
        elif _apply(mutant, _LOTS[below(mutant, len(_LOTS))]):
            left -= 1


def muzz_havoc(
    output_address: int, tables: int, seed: int, parent: int, size: int, capacity: int, count: int
) -> int:
    """Adds up to `count` mutants of `parent` to the output, and returns how many it then holds."""
    output = array_at(output_address, 1, OUTPUT)[0]
    end, step = output.count + count, output.stride // 4
    offsets = array_at(output.offsets, end * step, np.uint32)
    sizes = array_at(output.sizes, end * step, np.uint32)
    mutant = array_at(stack_space(_MUTANT_WORDS), 1, MUTANT)[0]
    mutant.random, mutant.tables, mutant.capacity = seed, tables, capacity
    while output.count < end and output.used <= output.full:
        mutant.address, mutant.size = output.arena + output.used, min(size, capacity)
        copy(contents(mutant), array_at(parent, size, np.uint8))
        _havoc(mutant)
        offsets[output.count * step], sizes[output.count * step] = output.used, mutant.size
        output.used += mutant.size
        output.count += 1
    return int(output.count)


def muzz_mutate(data: int, size: int, capacity: int, seed: int, tokens: int) -> int:
    """`LLVMFuzzerMutate`. `tokens` is 0, or the address of what `havoc.packed` returns."""
    mutant = array_at(stack_space(_MUTANT_WORDS), 1, MUTANT)[0]
    mutant.address, mutant.size, mutant.capacity, mutant.random = data, size, capacity, seed
    mutant.tables = stack_space(_TABLES_WORDS)
    for index, table in enumerate(array_at(mutant.tables, TABLES, TABLE)):
        table.count = array_at(tokens, 1, np.int64)[0] if tokens and index >= DICTIONARY else 0
        table.spans, table.base = tokens + 8, tokens
    _havoc(mutant)
    return int(mutant.size)


EXPORTS = (muzz_havoc, muzz_mutate)
