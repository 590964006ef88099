"""What the mutation operators are made of: random choices, fields and gaps."""

from typing import Annotated, Any

import numpy as np

from muzz.search.compiled.machine import (
    Bytes,
    array_at,
    compiled,
    copy,
    fold_product,
    inlined,
    wrapping_add,
)
from muzz.search.inputs.layout import MUTANT, SPAN, TABLE, TABLES

Mutant = Annotated[Any, MUTANT]

# Any two odd numbers with well-mixed bits would do.
_RANDOM_STEP, _RANDOM_MASK = 0x2D358DCCAA6C78A5, -0x61C8864680B583EB
# Narrow fields are the most common in file formats.
_FIELD_WIDTHS = np.array([1, 1, 2, 2, 2, 4, 4, 8])


@inlined
def contents(mutant: Mutant) -> Bytes:
    """The input, followed by the room that it may grow into."""
    return array_at(mutant.address, mutant.capacity, np.uint8)  # type: ignore[no-any-return]


@compiled
def random_bits(mutant: Mutant) -> int:
    """64 random bits: a counter, scrambled by a wide multiplication."""
    mutant.random = wrapping_add(mutant.random, _RANDOM_STEP)
    return int(fold_product(mutant.random, mutant.random ^ _RANDOM_MASK))


@compiled
def below(mutant: Mutant, bound: int) -> int:
    """A random number from 0 to `bound` - 1, for a bound under 2**31."""
    return ((random_bits(mutant) & 0xFFFFFFFF) * bound) >> 32


@compiled
def pick_offset(mutant: Mutant, width: int) -> int:
    """Where `width` bytes of the input begin.

    Headers and trailers steer a program more than what lies between, so in a long input a quarter
    of the places are near its start and a sixteenth near its end.
    """
    first, room = 0, mutant.size - width + 1
    if room > 128:
        zone = below(mutant, 16)
        if zone < 4:
            room = 16 << zone
        elif zone == 4:
            first, room = room - 32, 32
    return first + below(mutant, room)


@inlined
def pick_block(mutant: Mutant, width: int) -> Bytes:
    """`width` bytes of the input, chosen as by `pick_offset`."""
    start = pick_offset(mutant, width)
    return contents(mutant)[start : start + width]


@compiled
def block_size(mutant: Mutant, most: int) -> int:
    """A size from 1 to `most`, which is at least 1. Seven in eight are at most 32."""
    bits = random_bits(mutant)
    scale = 2 + (bits & 3)
    if (bits >> 2) & 7 == 0:
        scale += (bits >> 5) & 3
        if (bits >> 7) & 7 == 0:
            scale += (bits >> 10) & 7
    return 1 + below(mutant, min(most, 1 << scale))


@compiled
def field_width(mutant: Mutant) -> int:
    """1, 2, 4 or 8, and no more than the size of the input, which is not empty."""
    width: int = _FIELD_WIDTHS[below(mutant, len(_FIELD_WIDTHS))]
    while width > mutant.size:
        width //= 2
    return width


@compiled
def read_field(field: Bytes, big_endian: bool) -> int:
    """The unsigned integer that up to 8 bytes hold."""
    value = 0
    for index in range(len(field)):
        value = (value << 8) | field[index if big_endian else len(field) - 1 - index]
    return value


@compiled
def write_field(field: Bytes, big_endian: bool, value: int) -> None:
    """Stores as many of the low bytes of `value` as the field has."""
    for index in range(len(field)):
        field[len(field) - 1 - index if big_endian else index] = (value >> 8 * index) & 0xFF


@compiled
def resize(mutant: Mutant, offset: int, old: int, new: int) -> None:
    """Moves the input's tail, so that the `old` bytes at `offset` become `new` bytes."""
    data = contents(mutant)
    copy(data[offset + new :], data[offset + old : mutant.size])
    mutant.size += new - old


@compiled
def open_gap(mutant: Mutant, size: int) -> int:
    """Inserts `size` bytes and says where. A quarter are appended, which keeps offsets valid."""
    offset: int = mutant.size if below(mutant, 4) == 0 else pick_offset(mutant, 0)
    resize(mutant, offset, 0, size)
    return offset


@inlined
def make_room(mutant: Mutant, size: int) -> Bytes:
    """`size` bytes to write to: old ones, or a gap. Empty if they cannot fit."""
    if size <= mutant.size and below(mutant, 2):
        return pick_block(mutant, size)
    if mutant.size + size > mutant.capacity:
        return contents(mutant)[:0]
    start = open_gap(mutant, size)
    return contents(mutant)[start : start + size]


@inlined
def pick_string(mutant: Mutant, which: int) -> Bytes:
    """A random string from one of the tables in `layout`. Empty if that table is."""
    table = array_at(mutant.tables, TABLES, TABLE)[which]
    if table.count == 0:
        return contents(mutant)[:0]
    span = array_at(table.spans, table.count, SPAN)[below(mutant, table.count)]
    return array_at(table.base + span.offset, span.size, np.uint8)  # type: ignore[no-any-return]


@compiled
def randomise(mutant: Mutant, block: Bytes) -> None:
    """Fills a block with noise."""
    whole = len(block) // 8 * 8
    for start in range(0, whole, 8):
        write_field(block[start : start + 8], False, random_bits(mutant))
    write_field(block[whole:], False, random_bits(mutant))
