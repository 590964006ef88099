"""The mutation operators. Each takes an input that is not empty, and says whether it applied.

To add one, write it here and give it a row in `OPERATORS`. One call of `random_bits` often serves
several choices, each of which takes its own bits of the result.
"""

import numpy as np

from muzz.search.compiled.machine import Bytes, compiled, copy, wrapping_add
from muzz.search.inputs.layout import DICTIONARY, DONORS, OPERANDS, TABLES
from muzz.search.inputs.native.editing import (
    Mutant,
    below,
    block_size,
    contents,
    field_width,
    make_room,
    open_gap,
    pick_block,
    pick_offset,
    pick_string,
    random_bits,
    randomise,
    read_field,
    resize,
    write_field,
)

_ZERO, _NINE, _LOWER_A, _UPPER_A, _MINUS = b"09aA-"
_SEPARATORS = np.frombuffer(b"\n\n\n  ,;\0", np.uint8).copy()
_MOST_DIGITS = 18
"""Four times such a number still fits in 63 bits."""


@compiled
def _boundary_value(mutant: Mutant, width: int) -> int:
    """A small number, or one at or next to a power of two that fits `width` bytes."""
    bits = random_bits(mutant)
    kind, up, down = bits & 3, (bits >> 8) & 1, (bits >> 9) & 1
    if kind == 0:
        return ((bits >> 8) & 15) - 1
    if kind == 1:
        sign_bit = 1 << (8 * width - 1)
        return up if bits & 4 else wrapping_add(sign_bit, -up)
    value = wrapping_add(1 << below(mutant, 8 * width), up - down)
    return wrapping_add(~value, 1) if (bits >> 2) & 7 == 0 else value


def flip_bit(mutant: Mutant) -> bool:
    byte = pick_block(mutant, 1)
    byte[0] ^= 1 << below(mutant, 8)
    return True


def change_byte(mutant: Mutant) -> bool:
    byte = pick_block(mutant, 1)
    byte[0] ^= 1 + below(mutant, 255)
    return True


def add_to_field(mutant: Mutant) -> bool:
    field = pick_block(mutant, field_width(mutant))
    bits = random_bits(mutant)
    big_endian, upwards, far = bool(bits & 1), bits & 2, bits & 4
    step = 1 + ((bits >> 8) & (31 if far else 1))
    value = wrapping_add(read_field(field, big_endian), step if upwards else -step)
    write_field(field, big_endian, value)
    return True


def set_field(mutant: Mutant) -> bool:
    field = pick_block(mutant, field_width(mutant))
    write_field(field, bool(below(mutant, 2)), _boundary_value(mutant, len(field)))
    return True


def set_length_field(mutant: Mutant) -> bool:
    """Writes the size of the input, or of what follows the field, less a possible trailer."""
    width = field_width(mutant)
    start = pick_offset(mutant, width)
    bits = random_bits(mutant)
    length = mutant.size - start - width if bits & 6 else mutant.size
    trailer = (bits >> 8) & 15 if bits & 8 else 0
    write_field(contents(mutant)[start : start + width], bool(bits & 1), length - trailer)
    return True


def resize_record(mutant: Mutant) -> bool:
    """Finds what may be a length, and changes it together with the bytes that it counts."""
    data, width = contents(mutant), field_width(mutant)
    big_endian = bool(below(mutant, 2))
    for _ in range(8):
        body = pick_offset(mutant, width) + width
        field = data[body - width : body]
        length = read_field(field, big_endian)
        if 0 < length <= mutant.size:
            end = min(body + length, mutant.size)
            if end > body and below(mutant, 2):
                change = -block_size(mutant, end - body)
                resize(mutant, end + change, -change, 0)
            elif mutant.size < mutant.capacity:
                change = block_size(mutant, mutant.capacity - mutant.size)
                resize(mutant, end, 0, change)
                randomise(mutant, data[end : end + change])
            else:
                return False
            write_field(field, big_endian, length + change)
            return True
    return False


def change_number(mutant: Mutant) -> bool:
    """Rewrites the first decimal number within 48 bytes of a random place."""
    data, start = contents(mutant), pick_offset(mutant, 1)
    last = min(mutant.size, start + 48)
    while start < last and not _ZERO <= data[start] <= _NINE:
        start += 1
    end, value = start, 0
    while end < min(last, start + _MOST_DIGITS) and _ZERO <= data[end] <= _NINE:
        value = value * 10 + data[end] - _ZERO
        end += 1
    if end == start:
        return False
    if below(mutant, 2):
        value = _boundary_value(mutant, 1 << below(mutant, 4))
    else:  # Halved, kept or doubled, and then moved by up to 2.
        value = (value << below(mutant, 3) >> 1) + below(mutant, 5) - 2
    sign = 1 if value < 0 else 0
    value = abs(value) & 0x7FFFFFFFFFFFFFFF
    size, rest = sign + 1, value
    while rest > 9:
        rest //= 10
        size += 1
    if mutant.size + size - (end - start) > mutant.capacity:
        return False
    resize(mutant, start, end - start, size)
    data[start] = _MINUS
    for index in range(size - 1, sign - 1, -1):
        data[start + index] = _ZERO + value % 10
        value //= 10
    return True


def write_text(mutant: Mutant) -> bool:
    """A few digits or letters, often the first ones, which are the boundary values of text."""
    bits = random_bits(mutant)
    digits = bits & 1
    first = _ZERO if digits else _LOWER_A if bits & 6 else _UPPER_A
    choices = 3 if bits & 8 else 10 if digits else 26
    text = make_room(mutant, 1 + ((bits >> 4) & 1) + ((bits >> 5) & (bits >> 7) & 3))
    for index in range(len(text)):
        text[index] = first + below(mutant, choices)
    return len(text) > 0


def swap_two_bytes(mutant: Mutant) -> bool:
    data, first, second = contents(mutant), pick_offset(mutant, 1), pick_offset(mutant, 1)
    data[first], data[second] = data[second], data[first]
    return bool(data[first] != data[second])


def delete_block(mutant: Mutant) -> bool:
    if mutant.size < 2:
        return False
    size = block_size(mutant, mutant.size - 1)
    resize(mutant, pick_offset(mutant, size), size, 0)
    return True


def truncate(mutant: Mutant) -> bool:
    mutant.size = below(mutant, mutant.size)
    return True


def copy_block(mutant: Mutant) -> bool:
    data, size = contents(mutant), block_size(mutant, mutant.size)
    to, source = pick_offset(mutant, size), pick_offset(mutant, size)
    copy(data[to:], data[source : source + size])
    return to != source


def repeat_block(mutant: Mutant) -> bool:
    """Follows a block with copies of itself: more records, more work for more threads."""
    room = mutant.capacity - mutant.size
    if room == 0:
        return False
    size = block_size(mutant, min(room, mutant.size))
    start = pick_offset(mutant, size)
    added = size if below(mutant, 2) else min(room, size * block_size(mutant, 256))
    resize(mutant, start + size, 0, added)
    copies = contents(mutant)[start : start + size + added]
    while size < len(copies):
        copy(copies[size:], copies[:size])
        size *= 2
    return True


@compiled
def _write_new_bytes(mutant: Mutant, start: int, size: int) -> None:
    """Noise, a run of the byte before, or a run of one byte that is often zero."""
    data, bits = contents(mutant), random_bits(mutant)
    block: Bytes = data[start : start + size]
    if bits & 1:
        randomise(mutant, block)
    elif bits & 2:
        block.fill(data[start - 1] if start else 0)
    else:
        block.fill((bits >> 8) & 0xFF if bits & 4 else 0)


def overwrite_block(mutant: Mutant) -> bool:
    size = block_size(mutant, mutant.size)
    _write_new_bytes(mutant, pick_offset(mutant, size), size)
    return True


def insert_block(mutant: Mutant) -> bool:
    if mutant.size == mutant.capacity:
        return False
    size = block_size(mutant, mutant.capacity - mutant.size) if below(mutant, 4) else 1
    _write_new_bytes(mutant, open_gap(mutant, size), size)
    return True


def clone_block(mutant: Mutant) -> bool:
    if mutant.size == mutant.capacity:
        return False
    size = block_size(mutant, min(mutant.size, mutant.capacity - mutant.size))
    data, source = contents(mutant), pick_offset(mutant, size)
    gap = open_gap(mutant, size)
    # The gap may have opened inside the block, whose second part then lies behind it.
    split = source + max(0, min(size, gap - source))
    copy(data[gap:], data[source:split])
    copy(data[gap + split - source :], data[split + size : source + 2 * size])
    return True


def put_token(mutant: Mutant) -> bool:
    """A word from a dictionary or a comparison, at times beside a separator or byte-swapped."""
    token = pick_string(mutant, DICTIONARY + below(mutant, TABLES - DICTIONARY))
    if len(token) == 0:
        token = pick_string(mutant, OPERANDS)
    size, bits = len(token), random_bits(mutant)
    if size == 0:
        return False
    separated = 1 if size > 1 and bits & 3 == 0 else 0
    block = make_room(mutant, size + separated)
    if len(block) == 0:
        return False
    start = separated & (bits >> 2)
    if separated:
        block[0 if start else size] = _SEPARATORS[(bits >> 3) & 7]
    copy(block[start:], token)
    if size in (2, 4, 8) and bits & 3 == 1:
        write_field(block, True, read_field(block, False))
    return True


def splice_block(mutant: Mutant) -> bool:
    """Takes a block of another input, often to the offset that it had there."""
    donor = pick_string(mutant, DONORS)
    if len(donor) == 0:
        return False
    size = block_size(mutant, len(donor))
    start = below(mutant, len(donor) - size + 1)
    if start + size <= mutant.size and below(mutant, 3) == 0:
        block = contents(mutant)[start : start + size]
    else:
        block = make_room(mutant, size)
    copy(block, donor[start:])
    return len(block) > 0


def splice_tail(mutant: Mutant) -> bool:
    """Ends the input as another one ends, or with the whole of it."""
    donor = pick_string(mutant, DONORS)
    kind = below(mutant, 4)
    kept = mutant.size if kind == 0 else 1 + below(mutant, mutant.size)
    start = 0 if kind == 0 else below(mutant, len(donor)) if kind == 1 else kept
    size: int = min(len(donor) - start, mutant.capacity - kept)
    if size > 0:
        copy(contents(mutant)[kept:], donor[start:])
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
"""Each with its weight. Small changes in place keep most inputs valid, so they weigh most."""
