"""Reads and appends ELF sections, and lists archives.

This runs for every compiled file and every command, and importing pyelftools would take longer than
compiling a small file.
"""

import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path

# Layouts and numbers are those of the ELF-64 specification, and of `<elf.h>`.
_MAGIC = b"\x7fELF\x02\x01"
_RELOCATABLE, _MACHINE = 1, 62
_HEADER = struct.Struct("<16sHHI16xQ4xH4xHHH")
_X86_64 = struct.Struct("<6s12xH")
_ENTRY_AT = 0x18
_SEGMENTS = struct.Struct("<32xQ16xH")
_SEGMENT_BYTES = 56
_PT_INTERP = (3).to_bytes(4, "little")
_TABLE_OFFSET = struct.Struct("<Q")
_TABLE_OFFSET_AT = 0x28
_TABLE_SHAPE = struct.Struct("<HH")
_TABLE_SHAPE_AT = 0x3C
_SECTION = struct.Struct("<IIQQQQIIQQ")
_NAME, _TYPE, _OFFSET, _SIZE, _LINK = 0, 1, 4, 5, 6
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_STRTAB, _SHT_DYNAMIC, _SHT_NOTE, _SHT_DYNSYM = 1, 2, 3, 6, 7, 11
_SHF_ALLOC = 2
_SYMBOL = struct.Struct("<IBxH16x")
_STB_GLOBAL = 1
_DYNAMIC_ENTRY = struct.Struct("<qQ")
# From this many sections on, the count and the index of their names move into section 0.
_MANY_SECTIONS = 0xFF00
_ARCHIVE = b"!<arch>\n"
_THIN_ARCHIVE = b"!<thin>\n"
_INDEXES = (b"/", b"/SYM64/")
_MEMBER = struct.Struct("16s32x10s2x")


def view(path: Path) -> memoryview:
    """The bytes of a file, read on demand."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


def is_elf(data: memoryview) -> bool:
    """Whether this is an ELF file for x86-64."""
    return len(data) >= _HEADER.size and _X86_64.unpack_from(data) == (_MAGIC, _MACHINE)


def is_relocatable(data: memoryview) -> bool:
    """Whether this is an object file, as opposed to a program or shared library."""
    return is_elf(data) and data[16] == _RELOCATABLE


def is_shared_library(data: memoryview) -> bool:
    """Whether a linked file is a library, which shows in its having no entry point."""
    return not any(data[_ENTRY_AT : _ENTRY_AT + 8])


def is_dynamic(data: memoryview) -> bool:
    """Whether an executable is started by the dynamic loader."""
    offset, count = _SEGMENTS.unpack_from(data)
    return any(data[offset + _SEGMENT_BYTES * i :][:4] == _PT_INTERP for i in range(count))


def is_archive(data: memoryview) -> bool:
    """Whether this is a static library."""
    return data[:8] in (_ARCHIVE, _THIN_ARCHIVE)


def sections(data: memoryview, name: bytes) -> list[memoryview]:
    """The contents of every section with this name."""
    table, names_index = _section_table(data)
    names = table[names_index][_OFFSET] if table else 0
    return [
        _content(data, section)
        for section in table
        if data[names + section[_NAME] :][: len(name) + 1] == name + b"\0"
    ]


def section_sizes(data: memoryview) -> dict[bytes, int]:
    """The size of each section, by its name."""
    table, names_index = _section_table(data)
    names = bytes(_content(data, table[names_index]))
    return {names[each[_NAME] : names.index(0, each[_NAME])]: each[_SIZE] for each in table}


def dynamic_names(data: memoryview) -> bytes:
    """The strings for the loader: exported and imported symbols, libraries and search paths."""
    return b"".join(names for _, names in _tables(data, _SHT_DYNSYM))


def dynamic_strings(data: memoryview, *tags: int) -> list[bytes]:
    """The strings that the dynamic section gives under any of these tags."""
    return [
        names[name : names.index(0, name)]
        for entries, names in _tables(data, _SHT_DYNAMIC)
        for tag, name in _DYNAMIC_ENTRY.iter_unpack(entries)
        if tag in tags
    ]


def exported_symbols(data: memoryview) -> Iterator[bytes]:
    """The symbols that a linked file offers to others."""
    for symbols, names in _tables(data, _SHT_DYNSYM):
        for name, _, index in _SYMBOL.iter_unpack(symbols):
            if index:
                yield names[name : names.index(0, name)]


def undefined_symbols(data: memoryview, weak: bool) -> Iterator[bytes]:
    """The symbols that a file expects from others; with `weak`, also those it can do without."""
    for symbols, names in _tables(data, _SHT_SYMTAB, _SHT_DYNSYM):
        for name, info, index in _SYMBOL.iter_unpack(symbols):
            if index == 0 and (weak or info >> 4 == _STB_GLOBAL):
                yield names[name : names.index(0, name)]


def empty_object() -> bytes:
    """An object with no code. Its `.note.GNU-stack` keeps the program's stack non-executable."""
    names = b"\0.shstrtab\0.note.GNU-stack\0".ljust(32, b"\0")
    sections = [
        (0,) * 10,
        (1, _SHT_STRTAB, 0, 0, _HEADER.size, len(names), 0, 0, 1, 0),
        (11, _SHT_PROGBITS, 0, 0, _HEADER.size, 0, 0, 0, 1, 0),
    ]
    layout = (_HEADER.size + len(names), _HEADER.size, _SECTION.size, len(sections), 1)
    header = _HEADER.pack(_MAGIC + b"\1", _RELOCATABLE, _MACHINE, 1, *layout)
    return header + names + b"".join(_SECTION.pack(*section) for section in sections)


def append_notes(path: Path, name: bytes, content: bytes) -> None:
    """Adds a note section to an object. Nothing already in the file moves."""
    data = view(path)
    table, names_index = _section_table(data)
    old_names = table[names_index]
    names = bytes(_content(data, old_names))
    tail = bytearray(-len(data) % 8)
    start = len(data) + len(tail)
    # llvm-strip removes every section that is not allocated, so the note is marked as allocated.
    # That costs no memory, since a running program never touches those pages.
    table.append([len(names), _SHT_NOTE, _SHF_ALLOC, 0, start, len(content), 0, 0, 4, 0])
    tail += content
    names += name + b"\0"
    old_names[_OFFSET], old_names[_SIZE] = len(data) + len(tail), len(names)
    tail += names
    tail += bytes(-(len(data) + len(tail)) % 8)
    table_offset = len(data) + len(tail)
    count = len(table) if len(table) < _MANY_SECTIONS else 0
    table[0][_SIZE] = len(table) - count
    tail += b"".join(_SECTION.pack(*section) for section in table)
    with path.open("r+b") as file:
        file.seek(len(data))
        file.write(tail)
        file.seek(_TABLE_OFFSET_AT)
        file.write(_TABLE_OFFSET.pack(table_offset))
        file.seek(_TABLE_SHAPE_AT)
        file.write(count.to_bytes(2, "little"))


def archive_defines(data: memoryview, symbol: bytes) -> bool:
    """Whether this is a static library whose symbol index lists `symbol`."""
    start = len(_ARCHIVE) + _MEMBER.size
    if not is_archive(data) or len(data) < start:
        return False
    name, size = _MEMBER.unpack_from(data, len(_ARCHIVE))
    return name.rstrip() in _INDEXES and symbol + b"\0" in bytes(data[start:][: int(size)])


def archive_members(path: Path) -> Iterator[memoryview]:
    """The files in a static library, thin or not."""
    data = view(path)
    thin = data[:8] == _THIN_ARCHIVE
    long_names = b""
    position = len(_ARCHIVE)
    while position + _MEMBER.size <= len(data):
        padded_name, size = _MEMBER.unpack_from(data, position)
        name = padded_name.rstrip()
        position += _MEMBER.size
        content = data[position:][: int(size)]
        if name == b"//":
            long_names = bytes(content)
        elif name not in _INDEXES:
            if thin:
                # GNU ar may leave a stray slash at the end of the field.
                start = int(name[1:].split()[0])
                yield view(path.parent / os.fsdecode(long_names[start:].partition(b"/\n")[0]))
                continue
            yield content
        position += len(content) + len(content) % 2


def _tables(data: memoryview, *types: int) -> Iterator[tuple[memoryview, bytes]]:
    """The content of each section of these types, and the strings to which it refers."""
    table, _ = _section_table(data)
    for section in table:
        if section[_TYPE] in types:
            yield _content(data, section), bytes(_content(data, table[section[_LINK]]))


def _content(data: memoryview, section: list[int]) -> memoryview:
    return data[section[_OFFSET] :][: section[_SIZE]]


def _section_table(data: memoryview) -> tuple[list[list[int]], int]:
    (offset,) = _TABLE_OFFSET.unpack_from(data, _TABLE_OFFSET_AT)
    count, names_index = _TABLE_SHAPE.unpack_from(data, _TABLE_SHAPE_AT)
    if offset == 0 or offset + max(count, 1) * _SECTION.size > len(data):
        return [], 0
    first = _SECTION.unpack_from(data, offset)
    table = _SECTION.iter_unpack(data[offset:][: (count or first[_SIZE]) * _SECTION.size])
    return [list(section) for section in table], (
        names_index if names_index < _MANY_SECTIONS else first[_LINK]
    )
