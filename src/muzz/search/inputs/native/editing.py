"""What the mutation operators are made of: random choices, fields and gaps."""

from muzz.search.inputs.layout import MUTANT, SPAN, TABLE
from muzz.search.inputs.native.machine import (
    Record,
    compiled,
    fold_product,
    load8,
    load16,
    load32,
    load64,
    method_of,
    move,
    shift_down,
    store8,
    store16,
    store32,
    store64,
    swap_bytes,
    view,
)

_method = method_of(MUTANT)
table_at = view(TABLE)
span_at = view(SPAN)


@_method
def random_bits(mutant: Record) -> int:
    """64 random bits: a counter, scrambled by a wide multiplication."""
    state = mutant.random + 0x2D358DCCAA6C78A5
    mutant.random = state
    return fold_product(state, state ^ -0x61C8864680B583EB)


@_method
def below(mutant: Record, bound: int) -> int:
    """A random number from 0 to `bound` - 1, for a bound under 2**31."""
    return ((random_bits(mutant) & 0xFFFFFFFF) * bound) >> 32


@_method
def place(mutant: Record, width: int) -> int:
    """The address of `width` bytes of the input.

    Headers and trailers steer a program more than what lies between, so in a long input a quarter
    of the places are near its start and a sixteenth near its end.
    """
    first: int = mutant.data
    room = mutant.size - width + 1
    if room > 128:
        zone = below(mutant, 16)
        if zone < 4:
            room = 16 << zone
        elif zone == 4:
            first += room - 32
            room = 32
    return first + below(mutant, room)


@_method
def block_size(mutant: Record, most: int) -> int:
    """A size from 1 to `most`, which is at least 1. Each doubling is rarer than the last."""
    bits = random_bits(mutant)
    scale = 2 + (bits & 3)
    if bits & 0x1C == 0:
        scale += (bits >> 5) & 3
        if bits & 0x380 == 0:
            scale += (bits >> 10) & 7
    return 1 + below(mutant, min(most, 1 << scale))


@_method
def field_width(mutant: Record) -> int:
    """1, 2, 4 or 8, and no more than the size of the input, which is not empty."""
    width = 1 << ((0x32211100 >> (4 * below(mutant, 8))) & 3)
    while width > mutant.size:
        width >>= 1
    return width


@compiled
def read_field(address: int, width: int, big_endian: int) -> int:
    """An unsigned integer of 1, 2, 4 or 8 bytes."""
    if width == 1:
        return load8(address)
    value = load16(address) if width == 2 else load32(address) if width == 4 else load64(address)
    return shift_down(swap_bytes(value), 64 - 8 * width) if big_endian else value


@compiled
def write_field(address: int, width: int, big_endian: int, value: int) -> None:
    """Stores the low `width` bytes of `value`."""
    if big_endian:
        value = shift_down(swap_bytes(value), 64 - 8 * width)
    if width == 1:
        store8(address, value)
    elif width == 2:
        store16(address, value)
    elif width == 4:
        store32(address, value)
    else:
        store64(address, value)


@_method
def resize(mutant: Record, address: int, old: int, new: int) -> None:
    """Moves the input's tail, so that the `old` bytes at `address` become `new` bytes."""
    move(address + new, address + old, mutant.data + mutant.size - address - old)
    mutant.size += new - old


@_method
def open_gap(mutant: Record, size: int) -> int:
    """Makes room for `size` bytes and returns its address. Appending keeps all offsets valid."""
    address: int = mutant.data + mutant.size if below(mutant, 4) == 0 else place(mutant, 0)
    resize(mutant, address, 0, size)
    return address


@_method
def make_room(mutant: Record, size: int) -> int:
    """Where to write `size` new bytes: over old ones, or in a gap. 0 if they cannot fit."""
    if size <= mutant.size and below(mutant, 2):
        return place(mutant, size)
    return open_gap(mutant, size) if mutant.size + size <= mutant.capacity else 0


@_method
def pick_string(mutant: Record, index: int) -> tuple[int, int]:
    """The address and size of a random string of a table. The size is 0 if there is none."""
    table = table_at(mutant.tables, index)
    if table.count == 0:
        return 0, 0
    span = span_at(table.spans, below(mutant, table.count))
    return table.base + span.offset, span.size


@_method
def randomise(mutant: Record, address: int, size: int) -> None:
    """Fills `size` bytes with noise."""
    end = address + size
    while address + 8 <= end:
        store64(address, random_bits(mutant))
        address += 8
    bits = random_bits(mutant)
    while address < end:
        store8(address, bits)
        bits >>= 8
        address += 1
