"""What the wrappers embed in objects and programs.

A record is an ELF note. Linkers concatenate the notes of exactly the objects that they use, and
neither `--gc-sections` nor `strip` removes them.
"""

import json
import struct
from collections.abc import Iterable
from pathlib import Path

from muzz.build.binary import elf
from muzz.errors import MuzzError

FORMAT = 1
SECTION = b".note.muzz"

# The kinds of record, and the fields of each.
BITCODE = "bitcode"  # clang, level, exempt, configuration
OBJECT = "object"  # machine code that has no bitcode; optional: used only if something needs it
LINK = "link"  # clang, cxx, fuzzer, flags, wrapped, discards, configuration

_OWNER = b"muzz\0\0\0\0"
# The sizes of the owner and the content, the note's type, the owner; then the size of the fields.
_HEADER = struct.Struct("<III8sI")
_CONTENT_AT = _HEADER.size - 4
# The note's type holds the format's version. It starts high ("MZ"), because tools such as
# readelf take notes with small types for those of a core dump.
_TYPE = 0x4D5A0000 + FORMAT


class Record:
    """One embedded item: its kind, some fields that JSON can hold, and a payload of bytes."""

    def __init__(self, kind: str, payload: bytes | memoryview = b"", /, **fields: object) -> None:
        self.kind = kind
        self.payload = payload
        self.fields = fields

    def encode(self) -> bytes:
        """The record as a note."""
        fields = json.dumps([self.kind, self.fields]).encode()
        size = 4 + len(fields) + len(self.payload)
        header = _HEADER.pack(5, size, _TYPE, _OWNER, len(fields))
        return b"".join((header, fields, self.payload, bytes(-size % 4)))


def embed(path: Path, records: Iterable[Record]) -> None:
    """Adds records to a compiler's output, if that is an object for x86-64."""
    if path.is_file() and elf.is_relocatable(elf.view(path)):
        elf.append_notes(path, SECTION, b"".join(record.encode() for record in records))


def sections(data: memoryview) -> list[memoryview]:
    """The encoded records in a file; none if muzz did not build it."""
    return elf.sections(data, SECTION) if elf.is_elf(data) else []


def read(path: Path) -> list[Record]:
    """The records in a file, in link order."""
    records = []
    for section in sections(elf.view(path)):
        while len(section) >= _HEADER.size:
            _, size, note_type, owner, fields_size = _HEADER.unpack_from(section)
            if (owner, note_type) != (_OWNER, _TYPE) or _CONTENT_AT + size > len(section):
                raise MuzzError(
                    f"{path} is damaged, or another release of muzz built it. "
                    "Build it again from clean."
                )
            content = section[_HEADER.size : _CONTENT_AT + size]
            kind, fields = json.loads(bytes(content[:fields_size]))
            records.append(Record(kind, content[fields_size:], **fields))
            section = section[_CONTENT_AT + size + -size % 4 :]
    return records
