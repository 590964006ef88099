"""Havoc, a stack of random operators, and the library's two entry points."""

from muzz.search.inputs.layout import DICTIONARY, MUTANT, OUTPUT, TABLE, TABLES
from muzz.search.inputs.native.editing import below, block_size, randomise, table_at
from muzz.search.inputs.native.machine import (
    Record,
    load64,
    method_of,
    move,
    scratch,
    store32,
    view,
    wheel,
)
from muzz.search.inputs.native.operators import OPERATORS

_WEIGHT = sum(weight for _, weight in OPERATORS)
_apply = wheel(MUTANT, OPERATORS)
_mutant_at = view(MUTANT)
_output_at = view(OUTPUT)
_new_mutant = scratch(MUTANT.itemsize)
_new_tables = scratch(TABLES * TABLE.itemsize)


@method_of(MUTANT)
def _havoc(mutant: Record) -> None:
    # Many changes at once leave nothing of a short input.
    depths = 2 if mutant.size < 16 else 3 if mutant.size < 64 else 4 if mutant.size < 1024 else 5
    left = 1 << below(mutant, depths)
    while left:
        if mutant.size == 0:
            mutant.size = block_size(mutant, mutant.capacity)
            randomise(mutant, mutant.data, mutant.size)
            left -= 1
        elif _apply(mutant, below(mutant, _WEIGHT)):
            left -= 1


def muzz_havoc(
    output_address: int, tables: int, seed: int, parent: int, size: int, capacity: int, count: int
) -> int:
    """Adds up to `count` mutants of `parent` to the output, and returns how many it then holds."""
    output = _output_at(output_address, 0)
    mutant = _mutant_at(_new_mutant(), 0)
    mutant.random = seed
    mutant.tables = tables
    mutant.capacity = capacity
    end = output.count + count
    while output.count < end and output.used <= output.full:
        mutant.data = output.arena + output.used
        mutant.size = min(size, capacity)
        move(mutant.data, parent, mutant.size)
        _havoc(mutant)
        store32(output.offsets + output.count * output.stride, output.used)
        store32(output.sizes + output.count * output.stride, mutant.size)
        output.used += mutant.size
        output.count += 1
    return int(output.count)


def muzz_mutate(data: int, size: int, capacity: int, seed: int, tokens: int) -> int:
    """`LLVMFuzzerMutate`. `tokens` is 0, or the address of what `havoc.packed` returns."""
    mutant = _mutant_at(_new_mutant(), 0)
    mutant.data = data
    mutant.size = size
    mutant.capacity = capacity
    mutant.random = seed
    mutant.tables = _new_tables()
    if tokens:
        for index in range(DICTIONARY, TABLES):
            table = table_at(mutant.tables, index)
            table.count = load64(tokens)
            table.spans = tokens + 8
            table.base = tokens
    _havoc(mutant)
    return int(mutant.size)


EXPORTS = (muzz_havoc, muzz_mutate)
