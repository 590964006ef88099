"""What an ELF file tells the dynamic loader."""

import os
from pathlib import Path

from muzz.build.binary import elf

_DT_SONAME, _DT_RPATH, _DT_RUNPATH = 14, 15, 29


def exports(image: Path) -> set[str]:
    """The symbols that an executable or a shared library offers to others."""
    return set(map(os.fsdecode, elf.exported_symbols(elf.view(image))))


def has_soname(library: Path) -> bool:
    """Whether a shared library has a name by which others are meant to link with it."""
    return bool(elf.dynamic_strings(elf.view(library), _DT_SONAME))


def constants(image: Path) -> bytes:
    """The read-only data, which holds the string literals."""
    return b"\0".join([b"", *elf.sections(elf.view(image), b".rodata")])


def search_path(executable: Path) -> list[str]:
    """Where a program looks for what it opens with `dlopen`."""
    paths = map(os.fsdecode, elf.dynamic_strings(elf.view(executable), _DT_RPATH, _DT_RUNPATH))
    origin = str(executable.parent)
    return [path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for path in paths if path]
