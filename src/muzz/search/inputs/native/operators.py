"""The mutation operators. Each takes an input that is not empty, and says whether it applied."""

from muzz.search.inputs.layout import DICTIONARY, DONORS, MUTANT, OPERANDS, TABLES
from muzz.search.inputs.native.editing import (
    below,
    block_size,
    field_width,
    make_room,
    open_gap,
    pick_string,
    place,
    random_bits,
    randomise,
    read_field,
    resize,
    write_field,
)
from muzz.search.inputs.native.machine import Record, fill, load8, method_of, move, store8

_ZERO, _LOWER_A, _UPPER_A, _MINUS = b"0aA-"
_SEPARATORS = int.from_bytes(b"\n\n\n  ,;\0", "little")


@method_of(MUTANT)
def _boundary_value(mutant: Record, width: int) -> int:
    """A small number, or one at or next to a power of two that fits `width` bytes."""
    bits = random_bits(mutant)
    if bits & 3 == 0:
        return ((bits >> 8) & 15) - 1
    if bits & 3 == 1:
        return (bits >> 8) & 1 if bits & 4 else (1 << (8 * width - 1)) - ((bits >> 8) & 1)
    value = (1 << below(mutant, 8 * width)) + ((bits >> 8) & 1) - ((bits >> 9) & 1)
    return -value if bits & 0x1C == 0 else value


def flip_bit(mutant: Record) -> bool:
    address = place(mutant, 1)
    store8(address, load8(address) ^ (1 << below(mutant, 8)))
    return True


def change_byte(mutant: Record) -> bool:
    address = place(mutant, 1)
    store8(address, load8(address) ^ (1 + below(mutant, 255)))
    return True


def add_to_field(mutant: Record) -> bool:
    width = field_width(mutant)
    address = place(mutant, width)
    bits = random_bits(mutant)
    step = 1 + ((bits >> 8) & (31 if bits & 4 else 1))
    value = read_field(address, width, bits & 1)
    write_field(address, width, bits & 1, value + step if bits & 2 else value - step)
    return True


def set_field(mutant: Record) -> bool:
    width = field_width(mutant)
    write_field(place(mutant, width), width, below(mutant, 2), _boundary_value(mutant, width))
    return True


def set_length_field(mutant: Record) -> bool:
    """Writes the size of the input, or of what follows the field, less a possible trailer."""
    width = field_width(mutant)
    address = place(mutant, width)
    bits = random_bits(mutant)
    length = mutant.data + mutant.size - address - width if bits & 6 else mutant.size
    write_field(address, width, bits & 1, length - ((bits >> 8) & 15 if bits & 8 else 0))
    return True


def resize_record(mutant: Record) -> bool:
    """Finds what may be a length, and changes it together with the bytes that it counts."""
    width = field_width(mutant)
    big_endian = below(mutant, 2)
    for _ in range(8):
        address = place(mutant, width)
        length = read_field(address, width, big_endian)
        if 0 < length <= mutant.size:
            end = min(address + width + length, mutant.data + mutant.size)
            if end > address + width and below(mutant, 2):
                change = -block_size(mutant, end - address - width)
                resize(mutant, end + change, -change, 0)
            elif mutant.size < mutant.capacity:
                change = block_size(mutant, mutant.capacity - mutant.size)
                resize(mutant, end, 0, change)
                randomise(mutant, end, change)
            else:
                return False
            write_field(address, width, big_endian, length + change)
            return True
    return False


def change_number(mutant: Record) -> bool:
    """Rewrites the next decimal number."""
    start = place(mutant, 1)
    last = min(mutant.data + mutant.size, start + 48)
    while start < last and not 0 <= load8(start) - _ZERO <= 9:
        start += 1
    end = start
    value = 0
    while end < min(last, start + 18) and 0 <= load8(end) - _ZERO <= 9:
        value = value * 10 + load8(end) - _ZERO
        end += 1
    if end == start:
        return False
    if below(mutant, 2):
        value = _boundary_value(mutant, 1 << below(mutant, 4))
    else:
        value = (value << below(mutant, 3) >> 1) + below(mutant, 5) - 2
    sign = 1 if value < 0 else 0
    value = abs(value) & 0x7FFFFFFFFFFFFFFF
    size = sign + 1
    rest = value
    while rest > 9:
        rest //= 10
        size += 1
    if mutant.size + size - (end - start) > mutant.capacity:
        return False
    resize(mutant, start, end - start, size)
    store8(start, _MINUS)
    for index in range(size - 1, sign - 1, -1):
        store8(start + index, _ZERO + value % 10)
        value //= 10
    return True


def write_text(mutant: Record) -> bool:
    """A few digits or letters, often the first ones, which are the boundary values of text."""
    bits = random_bits(mutant)
    first = _ZERO if bits & 1 else _LOWER_A if bits & 6 else _UPPER_A
    choices = 3 if bits & 8 else 10 if bits & 1 else 26
    size = 1 + ((bits >> 4) & 1) + ((bits >> 5) & (bits >> 7) & 3)
    address = make_room(mutant, size)
    for index in range(size if address else 0):
        store8(address + index, first + below(mutant, choices))
    return address != 0


def swap_two_bytes(mutant: Record) -> bool:
    first, second = place(mutant, 1), place(mutant, 1)
    byte = load8(first)
    store8(first, load8(second))
    store8(second, byte)
    return load8(first) != byte


def delete_block(mutant: Record) -> bool:
    if mutant.size < 2:
        return False
    size = block_size(mutant, mutant.size - 1)
    resize(mutant, place(mutant, size), size, 0)
    return True


def truncate(mutant: Record) -> bool:
    mutant.size = below(mutant, mutant.size)
    return True


def copy_block(mutant: Record) -> bool:
    size = block_size(mutant, mutant.size)
    to, source = place(mutant, size), place(mutant, size)
    move(to, source, size)
    return to != source


def repeat_block(mutant: Record) -> bool:
    """Follows a block with copies of itself: more records, more work for more threads."""
    room = mutant.capacity - mutant.size
    if room == 0:
        return False
    size = block_size(mutant, min(room, mutant.size))
    source = place(mutant, size)
    added = size if below(mutant, 2) else min(room, size * block_size(mutant, 256))
    resize(mutant, source + size, 0, added)
    done = 0
    while done < added:
        part = min(size + done, added - done)
        move(source + size + done, source, part)
        done += part
    return True


@method_of(MUTANT)
def _write_new_bytes(mutant: Record, address: int, size: int) -> None:
    bits = random_bits(mutant)
    if bits & 1:
        randomise(mutant, address, size)
    elif bits & 2:
        fill(address, load8(address - 1) if address > mutant.data else 0, size)
    else:
        fill(address, bits >> 8 if bits & 4 else 0, size)


def overwrite_block(mutant: Record) -> bool:
    size = block_size(mutant, mutant.size)
    _write_new_bytes(mutant, place(mutant, size), size)
    return True


def insert_block(mutant: Record) -> bool:
    if mutant.size == mutant.capacity:
        return False
    size = block_size(mutant, mutant.capacity - mutant.size) if below(mutant, 4) else 1
    _write_new_bytes(mutant, open_gap(mutant, size), size)
    return True


def clone_block(mutant: Record) -> bool:
    if mutant.size == mutant.capacity:
        return False
    size = block_size(mutant, min(mutant.size, mutant.capacity - mutant.size))
    source = place(mutant, size)
    gap = open_gap(mutant, size)
    before = max(0, min(size, gap - source))
    move(gap, source, before)
    move(gap + before, source + before + size, size - before)
    return True


def put_token(mutant: Record) -> bool:
    table = DICTIONARY + below(mutant, TABLES - DICTIONARY)
    source, size = pick_string(mutant, table)
    if size == 0:
        source, size = pick_string(mutant, OPERANDS)
    bits = random_bits(mutant)
    separated = 1 if size > 1 and bits & 3 == 0 else 0
    address = make_room(mutant, size + separated) if size else 0
    if address == 0:
        return False
    before = separated & (bits >> 2)
    if separated:
        store8(address if before else address + size, _SEPARATORS >> 8 * ((bits >> 3) & 7))
    move(address + before, source, size)
    if (size == 2 or size == 4 or size == 8) and bits & 3 == 1:
        write_field(address, size, 1, read_field(address, size, 0))
    return True


def splice_block(mutant: Record) -> bool:
    """Takes a block of another input, often to the offset that it had there."""
    donor, donor_size = pick_string(mutant, DONORS)
    if donor_size == 0:
        return False
    size = block_size(mutant, donor_size)
    offset = below(mutant, donor_size - size + 1)
    if offset + size <= mutant.size and below(mutant, 3) == 0:
        move(mutant.data + offset, donor + offset, size)
        return True
    address = make_room(mutant, size)
    if address:
        move(address, donor + offset, size)
    return address != 0


def splice_tail(mutant: Record) -> bool:
    """Ends the input as another one ends, or with the whole of it."""
    donor, donor_size = pick_string(mutant, DONORS)
    kind = below(mutant, 4)
    kept = mutant.size if kind == 0 else 1 + below(mutant, mutant.size)
    offset = 0 if kind == 0 else below(mutant, donor_size) if kind == 1 else kept
    size: int = min(donor_size - offset, mutant.capacity - kept)
    if size > 0:
        move(mutant.data + kept, donor + offset, size)
        mutant.size = kept + size
    return size > 0


OPERATORS = (
    (flip_bit, 8),
    (change_byte, 10),
    (add_to_field, 8),
    (set_field, 8),
    (set_length_field, 1),
    (resize_record, 2),
    (change_number, 2),
    (write_text, 3),
    (swap_two_bytes, 1),
    (delete_block, 4),
    (truncate, 1),
    (copy_block, 3),
    (repeat_block, 2),
    (overwrite_block, 2),
    (insert_block, 3),
    (clone_block, 2),
    (put_token, 6),
    (splice_block, 4),
    (splice_tail, 1),
)
"""Each with its weight."""
